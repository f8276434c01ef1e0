"""The GPU against the CPU. Skipped without CUDA."""

import copy
import itertools
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import make_friedman1
from support import TINY_RUN, houses, run

from pfnbench import PFNClassifier, PFNRegressor
from pfnbench.models import KernelPFN, RowPFN, TabPFN, TwoStreamPFN, check_properties
from pfnbench.priors import generator_for
from pfnbench.priors.gp import CompositionalPrior, GPPrior
from pfnbench.priors.scm import BatchedSCMPrior, SCMPrior
from pfnbench.training.compiling import compiled_blocks
from pfnbench.training.module import PFNModule
from pfnbench.training.objective import draw_losses, measure, table_losses
from pfnbench.training.settings import OptimizerSettings

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")

PRIORS = [
    GPPrior(features=3, rows=20, queries=6, tables=2, outputs=2),
    *(
        SCMPrior(rows=(60, 60), features=(4, 8), queries=6, tables=2, missing=1, tiny=0, classification=share)
        for share in (0, 1)
    ),
]
MODELS = [
    KernelPFN,
    TabPFN,
    partial(TabPFN, attention="dva"),
    TwoStreamPFN,
    *(partial(TwoStreamPFN, attention="dva", backbone=backbone) for backbone in ("cnn", "lstm")),
    partial(RowPFN, head="bars"),
    partial(RowPFN, attention="residual_dva", similarity="rbf", solver_heads=2, low_rank=True),
    *(partial(RowPFN, backbone=backbone) for backbone in ("cnn", "rnn", "lstm")),
    *(
        partial(RowPFN, attention=attention, similarity=similarity)
        for attention, similarity in itertools.product(["va", "dva", "residual_dva"], ["softmax", "linear", "rbf"])
    ),
]


def loss_and_gradient(model, batch, device):
    model, batch = copy.deepcopy(model).to(device), batch.to(torch.device(device))
    torch.default_generator.manual_seed(0)
    prediction = model(batch.context, batch.x_query)
    table_losses(prediction, batch, 0.5).mean().backward()
    gradient = torch.cat([weight.grad.flatten() for weight in model.parameters() if weight.grad is not None])
    return {name: value.item() for name, value in measure(prediction, batch).items()}, gradient.cpu()


@pytest.mark.parametrize("build", MODELS)
def test_every_model_has_the_cpus_loss_and_gradient_and_keeps_the_promises(build):
    torch.manual_seed(0)
    for prior in PRIORS:
        model, batch = build(prior.domain), prior.sample(generator_for(0))
        (expected, on_cpu), (measures, on_gpu) = (loss_and_gradient(model, batch, name) for name in ("cpu", "cuda"))
        assert measures == pytest.approx(expected, rel=0.01, abs=1e-3)
        assert (on_gpu - on_cpu).norm() < 0.02 * on_cpu.norm()
        check_properties(model.cuda(), batch.to(torch.device("cuda")))


@pytest.mark.parametrize("model", ["kernel", "tabpfn_small", "powerflow"])
def test_regressors_agree_with_the_cpu(model):
    x, y = houses()
    on_cpu, on_gpu = (PFNRegressor(model, device).fit(x, y) for device in ("cpu", "auto"))
    assert next(on_gpu.network_.parameters()).is_cuda
    for read in (lambda fitted: fitted.predict(x, return_std=True), lambda fitted: fitted.predict_quantiles(x, [0.1])):
        np.testing.assert_allclose(read(on_gpu), read(on_cpu), atol=0.01 * y.std())
    assert on_gpu.predict_log_density(x, y).mean() == pytest.approx(on_cpu.predict_log_density(x, y).mean(), abs=0.02)


@pytest.mark.parametrize("model", ["kernel", "tabpfn_small"])
@pytest.mark.parametrize(("rows", "features"), [(300, 150), (4000, 6)])
def test_classifiers_agree_with_the_cpu_on_wide_and_long_tables(model, rows, features):
    x, y = make_friedman1(rows + 100, features, noise=1, random_state=0)
    y = np.digitize(y[:rows], [12, 17])
    on_cpu, on_gpu = (PFNClassifier(model, name).fit(x[:rows], y).predict_proba(x[rows:]) for name in ("cpu", "cuda"))
    assert np.abs(on_gpu - on_cpu).mean() < 0.005


def test_a_pickle_made_on_the_gpu_holds_nothing_that_needs_one():
    x, y = houses()
    fitted = PFNRegressor(device="cuda").fit(x, y)
    stored = pickle.dumps(fitted.set_params(device="cpu"))
    assert b"cuda" not in stored
    np.testing.assert_allclose(pickle.loads(stored).predict(x), fitted.predict(x), atol=0.01 * y.std())


@pytest.mark.parametrize(("first", "second"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_run_carries_on_across_devices(here, monkeypatch, first, second):
    command = f"train {TINY_RUN} optimizer=muon trainer.max_steps=8 trainer.validations=2"
    run(f"{command} trainer.accelerator=cpu out=whole")
    step = PFNModule.training_step
    with monkeypatch.context() as patch:
        patch.setattr(PFNModule, "training_step", lambda self, *rest: 1 / 0 if self.curve else step(self, *rest))
        with pytest.raises((ZeroDivisionError, SystemExit)):
            run(f"{command} trainer.accelerator={first} out=broken")
    assert torch.load("broken/checkpoint.ckpt", weights_only=True)["global_step"] == 4
    run(f"{command} trainer.accelerator={second} out=broken")
    np.testing.assert_allclose(*(pd.read_csv(f"{name}/curve.csv")["nll"] for name in ("broken", "whole")), atol=1e-3)


@pytest.mark.parametrize("prior", [GPPrior(features=3, kernel="matern32", ard=1), CompositionalPrior(features=2)])
def test_gp_priors_draw_the_cpus_batch(prior):
    on_cpu, on_gpu = (prior.sample(generator_for(0), torch.device(name)) for name in ("cpu", "cuda"))
    assert on_gpu.y_query.is_cuda
    torch.testing.assert_close(on_gpu.y_query.cpu(), on_cpu.y_query, rtol=0, atol=1e-6)


def test_compiled_bfloat16_blocks_give_nearly_the_losses_of_plain_float32():
    prior, recipe = BatchedSCMPrior(rows=(40, 200), max_tables=4, batch_cells=10**6), OptimizerSettings()
    model = TwoStreamPFN(prior.domain, depths=(1, 1)).cuda()
    draws = [prior.sample_mixed(generator_for(key)).to("cuda") for key in range(3)]
    expected = [draw_losses(model, draw, recipe).detach() for draw in draws]
    with compiled_blocks(model):
        for draw, losses in zip(draws, expected, strict=True):
            found = draw_losses(model, draw, recipe, bfloat16=True)
            found.sum().backward()
            torch.testing.assert_close(found, losses, rtol=0.05, atol=0.05)
    assert all(weight.grad.isfinite().all() for weight in model.parameters() if weight.grad is not None)


@pytest.mark.parametrize(
    "settings", ["prior=scm_batched model=two_stream trainer.precision=bf16-mixed trainer.workers=2", "prior=gp"]
)
def test_an_ordinary_step_never_waits_for_the_gpu(here, monkeypatch, settings):
    def watching(module, *_):
        torch.cuda.set_sync_debug_mode("error" if module.global_step in (2, 3) else "default")

    monkeypatch.setattr(PFNModule, "on_train_batch_start", watching)
    try:
        run(f"train {settings} logger=csv trainer.max_steps=6 trainer.validations=1 trainer.validation_batches=1 out=a")
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert pd.read_csv("a/curve.csv")["step"].tolist() == [6]


def test_the_speed_study_measures_the_gpu(here):
    run("reproduce speed scale=smoke logger=csv +set.parts=[gpu] out=a")
    assert (pd.read_csv("a/tables/gpu_sizes.csv")["GPU GB"] > 0).all()


def test_an_evaluation_on_the_gpu_gives_the_cpus_scores(here):
    command = "evaluate logger=csv suite.only=[wine,diabetes] methods=[kernel] folds=1 workers=1"
    for device in ("cpu", "cuda"):
        run(f"{command} device={device} out={device}")
    on_cpu, on_gpu = (pd.read_csv(f"{device}/scores.csv") for device in ("cpu", "cuda"))
    assert set(on_gpu["status"]) == {"ok"}
    np.testing.assert_allclose(on_gpu[["log_loss", "r2"]], on_cpu[["log_loss", "r2"]], atol=2e-3)
