import pandas as pd
import pytest
import torch
from support import TINY_RUN, run, settings_of

from pfnbench.studies import training_speed
from pfnbench.training.objective import draw_losses
from pfnbench.training.prepare import prepare


def operations(function):
    with training_speed.flop_counter() as counter:
        function().sum().backward()
    return counter.get_total_flops()


def test_fused_attention_counts_as_its_matrix_products_do():
    queries, keys, values = (torch.randn(2, 3, rows, 8, requires_grad=True) for rows in (5, 7, 7))
    fused = operations(lambda: torch.nn.functional.scaled_dot_product_attention(queries, keys, values))
    assert fused == operations(lambda: (queries @ keys.mT).softmax(-1) @ values) == 3 * 2 * (2 * 2 * 3 * 5 * 7 * 8)


def test_utilisation_is_the_last_steps_arithmetic_over_their_time_and_the_matrix_rate(here, monkeypatch):
    command = f"train {TINY_RUN} trainer.max_steps=6 trainer.validations=2 out=a"
    run(command)
    pd.read_csv("a/curve.csv").assign(seconds=[100, 102]).to_csv("a/curve.csv", index=False)
    monkeypatch.setattr(training_speed, "matrix_rate", lambda _: 1e9)
    made = prepare(settings := settings_of(command))
    batch = made.prior.sample(torch.Generator())
    one_step = operations(lambda: draw_losses(made.model, batch, settings.optimizer))
    speed = training_speed.training_speed(settings)
    assert speed["tables a second"] == 3 * 2 / 2
    assert speed["utilisation"] == pytest.approx(3 * one_step / 2 / 1e9)
