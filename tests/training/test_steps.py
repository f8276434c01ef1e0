"""What makes a step fit for a GPU, checked on the CPU: batching, precision, compiling, and no waiting on the host."""

import json
import weakref
from dataclasses import replace
from functools import partial

import pandas as pd
import pytest
import safetensors.torch
import torch
from lightning import Callback
from support import TINY_RUN, refusal, run
from torch.utils._python_dispatch import TorchDispatchMode

from pfnbench.models import RowPFN, TabPFN, TwoStreamPFN, load_model
from pfnbench.models.storage import read_record
from pfnbench.priors import Batch, generator_for
from pfnbench.priors.gp import CompositionalPrior, GPPrior
from pfnbench.priors.scm import BatchedSCMPrior
from pfnbench.training import module
from pfnbench.training.compiling import compiled_blocks
from pfnbench.training.data import Steps
from pfnbench.training.objective import draw_losses
from pfnbench.training.settings import OptimizerSettings

pytestmark = pytest.mark.usefixtures("here")

PRIOR = BatchedSCMPrior(rows=(12, 30), features=(2, 7), queries=8, tiny=0, batch_cells=10**6, max_tables=6)
RECIPE = OptimizerSettings(point_weight=0.5, regression_weight=0.3)
SIZES = {"width": 16, "heads": 2, "cell_width": 8, "summaries": 2, "slots": 4, "slot_width": 2, "ridge_features": 4}
TwoStream = partial(TwoStreamPFN, depths=(1, 1), **SIZES)
BATCHED = "logger=csv prior=scm_batched prior.rows=[12,20] prior.final_rows=[30,40] prior.features=[2,4] "
BATCHED += "prior.queries=6 prior.max_tables=3 prior.wide=0 trainer.validation_batches=1 trainer.validations=1"
TWO_STREAM = f"{BATCHED} model=two_stream model.depths=[1] " + " ".join(f"model.{k}={v}" for k, v in SIZES.items())


def weights(folder):
    return safetensors.torch.load_file(f"{folder}/model.safetensors")


def of_three_kinds():
    batches = (PRIOR.sample_mixed(generator_for(key)) for key in range(20))
    return next(mixed for mixed in batches if len(mixed.classes.unique()) > 2 and 0 in mixed.classes)


def gradient(model, loss):
    found = torch.autograd.grad(loss, list(model.parameters()), allow_unused=True, materialize_grads=True)
    return torch.cat([part.flatten() for part in found])


class Operations(TorchDispatchMode):
    """Counts operations, and names those that make a GPU's host wait: reading a value, or sending a new tensor."""

    WAITING = ("_local_scalar_dense", "nonzero", "masked_select", "_linalg_check_errors", "equal", "lift_fresh")

    def __init__(self):
        super().__init__()
        self.count, self.waits = 0, []

    def __torch_dispatch__(self, operation, types, arguments=(), named=None):
        name = operation.overloadpacket.__name__
        by_mask = name == "index" and any(place is not None and place.dtype == torch.bool for place in arguments[1])
        if name in self.WAITING or "unique" in name or by_mask:
            self.waits.append(name)
        self.count += 1
        return operation(*arguments, **named or {})


@pytest.mark.parametrize("attention", ["va", "dva"])
def test_a_mixed_batch_gives_each_table_the_loss_and_gradient_that_it_has_alone(attention):
    torch.manual_seed(0)
    model, mixed = TwoStream(PRIOR.domain, attention=attention).double(), of_three_kinds()
    alone = []
    for table, classes in enumerate(mixed.classes.tolist()):
        batch = mixed.batch._map(lambda tensor, table=table: tensor[table : table + 1])
        alone.append(draw_losses(model, replace(batch, context=replace(batch.context, classes=classes)), RECIPE))
    together = draw_losses(model, mixed, RECIPE)
    torch.testing.assert_close(together, torch.cat(alone))
    torch.testing.assert_close(gradient(model, together.sum()), gradient(model, sum(alone).sum()))


def test_a_steps_operations_do_not_grow_with_its_tables():
    model, counts = TwoStream(PRIOR.domain), []
    for tables in (6, 24):
        mixed = replace(PRIOR, max_tables=tables).sample_mixed(generator_for(1))
        with Operations() as operations:
            gradient(model, draw_losses(model, mixed, RECIPE).mean())
        counts.append(operations.count)
    assert counts[0] == counts[1]


def test_a_batch_split_by_kind_trains_as_the_whole_does(monkeypatch):
    command = f"train {TWO_STREAM} trainer.max_steps=3 optimizer=adamw optimizer.clip=0.01"
    run(f"{command} out=whole")
    sample = Steps._sample
    monkeypatch.setattr(Steps, "_sample", lambda steps, *rest: sample(replace(steps, mixed=False), *rest))
    run(f"{command} out=split")
    whole, split = (
        pd.read_csv(f"{name}/logs/version_0/metrics.csv").filter(regex="loss|norm|nll") for name in ("whole", "split")
    )
    pd.testing.assert_frame_equal(whole, split, rtol=1e-3)


def test_draws_add_up_their_gradients_and_only_one_is_in_memory_at_a_time(monkeypatch):
    saved, alive = [], []

    class Saved:
        def __init__(self, tensor):
            self.tensor = tensor.detach()
            saved.append(weakref.ref(self))

    def watched(*arguments):
        alive.append(sum(reference() is not None for reference in saved))
        with torch.autograd.graph.saved_tensors_hooks(Saved, lambda held: held.tensor):
            return draw_losses(*arguments)

    command = f"train {TINY_RUN} trainer.max_steps=2 trainer.draws=3 optimizer.clip=1e9"
    with monkeypatch.context() as patch:
        patch.setattr(module, "draw_losses", watched)
        run(f"{command} out=apart")
    assert saved
    assert alive == [0] * 6

    def as_one_batch(steps, place, sample=Steps.__getitem__):
        parts = [(one.context.x, one.x_query, one.context.y, one.y_query) for one in sample(steps, place)]
        x, x_query, y, y_query = (torch.cat(own) for own in zip(*parts, strict=True))
        return [Batch.split(torch.cat([x, x_query], 1), torch.cat([y, y_query], 1), x.shape[1])]

    monkeypatch.setattr(Steps, "__getitem__", as_one_batch)
    run(f"{command} out=joined")
    apart, joined = (pd.read_csv(f"{name}/logs/version_0/metrics.csv") for name in ("apart", "joined"))
    pd.testing.assert_frame_equal(*(log.filter(regex="loss|norm") for log in (apart, joined)), rtol=1e-4)


class WatchedStep(Callback):
    """Watches the third step, from its batch to the next one's."""

    def on_train_batch_start(self, trainer, *_):
        if trainer.global_step == 2:
            type(self).operations = Operations().__enter__()
        elif trainer.global_step == 3:
            self.operations.__exit__(None, None, None)


@pytest.mark.parametrize(
    "settings",
    [
        f"{TWO_STREAM} model.attention=dva trainer.precision=bf16-mixed trainer.draws=2",
        f"{TINY_RUN} model.attention=va",
        f"{BATCHED} model=tabpfn model.layers=1 trainer.draws=1",
    ],
    ids=["two_stream", "row", "tabpfn"],
)
def test_an_ordinary_step_never_waits_for_the_device(settings, monkeypatch):
    # Sampling happens on the host, in its own processes.
    def sampled(steps, place, sample=Steps.__getitem__):
        with torch.utils._python_dispatch._disable_current_modes():
            return sample(steps, place)

    monkeypatch.setattr(Steps, "__getitem__", sampled)
    monkeypatch.setattr("pfnbench.training.fitting.build_callbacks", lambda _: [WatchedStep()])
    run(f"train {settings} trainer.max_steps=5 trainer.validations=1 out=a")
    assert WatchedStep.operations.count > 300
    assert WatchedStep.operations.waits == []


@pytest.mark.parametrize("prior", [GPPrior(kernel="matern32", ard=1), CompositionalPrior(features=2)])
def test_gp_priors_sample_on_a_device_without_reading_from_it(prior):
    # Any attempt to read a value from the meta device raises.
    batch = prior.sample(generator_for(0), torch.device("meta"))
    assert {part.device.type for part in (batch.context.x, batch.y_query, batch.exact_std)} == {"meta"}


@pytest.mark.parametrize(
    "build",
    [
        *(partial(TwoStream, backbone=name) for name in ("transformer", "cnn", "rnn", "lstm")),
        partial(TwoStream, attention="dva", similarity="linear"),
        *(partial(RowPFN, attention=name, width=16) for name in ("va", "dva", "residual_dva")),
        partial(TabPFN, width=16, layers=1),
    ],
)
def test_bfloat16_gives_nearly_the_losses_and_gradient_of_float32(build):
    torch.manual_seed(0)
    model, mixed = build(PRIOR.domain), of_three_kinds()
    draws = [mixed] if model.takes_mixed_batches else mixed.by_kind()[:2]
    full, half = (torch.cat([draw_losses(model, draw, RECIPE, low) for draw in draws]) for low in (False, True))
    assert 0 < (full - half).abs().max() < 0.05
    assert torch.cosine_similarity(gradient(model, full.sum()), gradient(model, half.sum()), 0) > 0.98


def test_compiled_blocks_give_the_same_losses_and_are_not_compiled_again_for_other_shapes():
    graphs = []

    def counting(graph, _):
        graphs.append(graph)
        return graph.forward

    torch.compiler.reset()
    model, shapes = TwoStream(PRIOR.domain, attention="dva"), set()
    draws = [replace(PRIOR, max_tables=2 + key).sample_mixed(generator_for(key)) for key in range(8)]
    expected = [draw_losses(model, draw, RECIPE) for draw in draws]
    with compiled_blocks(model, counting):
        for draw, losses in zip(draws, expected, strict=True):
            torch.testing.assert_close(draw_losses(model, draw, RECIPE), losses)
            model.eval()(draw.by_kind()[0].context, draw.by_kind()[0].x_query)
            model.train()
            shapes.add(draw.batch.context.x.shape)
            # One for all exchanges, one for all ridge layers, and one for each row layer.
            assert len(graphs) == 4
    assert len(shapes) == 8
    assert "row_layer" not in vars(model.network)


def test_what_a_model_cannot_do_is_refused_before_any_work(here):
    assert "needs float32" in refusal("train model=kernel prior=scm trainer.precision=bf16-mixed out=a")
    assert "no blocks" in refusal("train model=kernel prior=scm trainer.compile=true out=a")
    assert "bf16-mixed" in refusal("train trainer.precision=16-mixed out=a")
    assert "_target_" in refusal("train trainer.callbacks.early=true out=a")
    assert "lightning.Callback" in refusal("train trainer.callbacks.early._target_=torch.nn.ReLU out=a")
    assert not (here / "a").exists()


def test_a_degenerate_step_is_skipped_and_counted_and_many_stop_the_run(here, monkeypatch):
    spoilt = {2}

    def sampled(steps, place, sample=Steps.__getitem__):
        (batch,) = sample(steps, place)
        return [replace(batch, y_query=batch.y_query * torch.nan) if place[0] in spoilt else batch]

    before = []
    monkeypatch.setattr(Steps, "__getitem__", sampled)
    monkeypatch.setattr(
        module.PFNModule,
        "on_train_batch_start",
        lambda self, *_: before.append(torch.nn.utils.parameters_to_vector(self.parameters())),
    )
    run(f"train {TINY_RUN} optimizer=muon trainer.max_steps=5 trainer.validations=1 out=a")
    assert [torch.equal(*before[step : step + 2]) for step in range(4)] == [False, False, True, False]
    assert read_record(here / "a/model.safetensors")["training"]["skipped_steps"] == 1
    spoilt.update(range(30))
    assert "non-finite" in refusal(f"train {TINY_RUN} trainer.max_steps=30 trainer.validations=1 out=b")


def test_lightnings_callbacks_see_the_validation_scores_and_can_stop_the_run(here):
    early, best = "trainer.callbacks.early", "trainer.callbacks.best"
    command = (
        f"train {TINY_RUN} trainer.max_steps=20 {early}._target_=lightning.pytorch.callbacks.EarlyStopping "
        f"{early}.monitor=validation/nll {early}.min_delta=100 {early}.patience=2 "
        f"{best}._target_=lightning.pytorch.callbacks.ModelCheckpoint {best}.monitor=validation/nll out=a"
    )
    run(command)
    assert pd.read_csv("a/curve.csv")["step"].tolist() == [2, 4, 6]
    assert len(list(here.glob("a/logs/*/checkpoints/*.ckpt"))) == 1
    assert "patience was 2" in refusal(command.replace("patience=2", "patience=3"))


def test_a_lengthening_run_repeats_with_workers_and_after_a_stop_and_its_half_weights_carry_on(here, monkeypatch):
    command = f"train {TWO_STREAM} prior.tiny=0 trainer.max_steps=10 trainer.validations=2 trainer.save_half=true"
    rows, step = [], module.PFNModule.training_step

    def recording(self, draws, index):
        rows.append(draws[0].batch.context.x.shape[1])
        return float("stop") if len(rows) == 17 else step(self, draws, index)

    monkeypatch.setattr(module.PFNModule, "training_step", recording)
    run(f"{command} out=whole")
    assert max(rows[:6]) <= 20 < 30 <= rows[9]
    refusal(f"{command} out=broken")
    run(f"{command} trainer.workers=1 out=broken")
    torch.testing.assert_close(weights("broken"), weights("whole"), rtol=0, atol=0)

    assert {tensor.dtype for tensor in weights("whole").values()} == {torch.float16}
    run(f"train {TWO_STREAM} trainer.max_steps=1 optimizer.lr=1e-12 init=whole out=more")
    torch.testing.assert_close(load_model("more").state_dict(), load_model("whole").state_dict())
    assert json.loads((here / "more/run.json").read_text())["config"]["init"] == "whole"
