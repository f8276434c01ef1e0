import multiprocessing

import pytest
import safetensors.torch
import torch
from support import TINY_RUN, settings_of

from pfnbench.runs.folder import exclusive
from pfnbench.training.parallel import train_all


def config(settings):
    return settings_of(f"train {TINY_RUN} trainer.threads=1 {settings}")


def test_runs_side_by_side_equal_runs_in_turn(here):
    for workers in (1, 2):
        train_all(
            [config(f"trainer.max_steps=3 seed={seed} out={workers}/{seed}") for seed in (0, 1)], "group", workers
        )
    for seed in (0, 1):
        weights = (safetensors.torch.load_file(f"{workers}/{seed}/model.safetensors") for workers in (1, 2))
        torch.testing.assert_close(*weights, rtol=0, atol=0)
    with pytest.raises(ValueError, match="other settings"):
        train_all([config("trainer.max_steps=4 out=2/0")], "group", 2)


def test_a_failed_run_gives_its_own_error_and_ends_the_others(here):
    before = set(multiprocessing.active_children())
    with exclusive(here / "taken"), pytest.raises(ValueError, match="Another run"):
        train_all([config(f"trainer.max_minutes=60 out={name}") for name in ("long", "taken")], "group", 2)
    assert set(multiprocessing.active_children()) <= before


def test_a_bad_setting_is_refused_before_any_run_starts(here):
    with pytest.raises(ValueError, match="multiple of the number of heads"):
        train_all([config("trainer.max_steps=1 out=a"), config("model.heads=5 out=b")], "group", 1)
    assert not list(here.iterdir())
