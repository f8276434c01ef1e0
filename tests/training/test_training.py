import json
import random
import subprocess
import time

import pandas as pd
import pytest
import safetensors.torch
import torch
from support import COMMAND, TINY_RUN, refusal, run, wait_until

from pfnbench.harness.methods import TrainedModel
from pfnbench.models.storage import read_record, stages
from pfnbench.priors.gp import GPPrior
from pfnbench.runs.config import compose_config
from pfnbench.runs.folder import exclusive
from pfnbench.training.data import Steps
from pfnbench.training.module import Budget, Recipe
from pfnbench.training.muon import orthogonalise

pytestmark = pytest.mark.usefixtures("here")


def weights(folder):
    return safetensors.torch.load_file(f"{folder}/model.safetensors")


def test_training_nears_the_exact_posterior(here):
    run(
        "train logger=csv model.attention=residual_dva model.similarity=rbf optimizer.lr=1e-2 prior.rows=20 "
        "prior.queries=20 trainer.max_steps=80 trainer.validations=20 trainer.validation_batches=2 out=a"
    )
    curve = pd.read_csv("a/curve.csv")
    assert curve["kl"].iloc[-1] < 0.05 < curve["kl"].iloc[0]
    assert [path.name for path in here.iterdir()] == ["a"]
    assert {"config", "versions", "hardware", "commit"} <= set(json.loads((here / "a/run.json").read_text()))


def test_killed_and_resumed_equals_unbroken(here):
    settings = (
        "train logger=csv prior=scm model=kernel model.width=32 prior.rows=[20,30] prior.features=[2,4] "
        "trainer.draws=1 trainer.validation_batches=1 trainer.max_steps=40 trainer.checkpoint_seconds=0"
    )
    run(f"{settings} out=whole")
    process = subprocess.Popen([*COMMAND, *settings.split(), "out=broken"])
    wait_until((here / "broken/checkpoint.ckpt").exists)
    time.sleep(random.random() / 2)
    process.kill()
    process.wait()
    assert 0 < torch.load("broken/checkpoint.ckpt", weights_only=True)["global_step"] < 40
    run(f"{settings} out=broken")
    torch.testing.assert_close(weights("broken"), weights("whole"), rtol=0, atol=0)
    assert pd.read_csv("broken/curve.csv")["nll"].equals(pd.read_csv("whole/curve.csv")["nll"])


def test_loader_workers_do_not_change_the_stream():
    for workers in (0, 2):
        run(f"train {TINY_RUN} trainer.max_steps=5 trainer.workers={workers} out=w{workers}")
    torch.testing.assert_close(weights("w0"), weights("w2"), rtol=0, atol=0)


def test_no_batch_comes_twice():
    batches = [
        batch
        for seed in (0, 1)
        for rank in (0, 1)
        for step in range(5)
        for batch in Steps(GPPrior(rows=2, queries=1), seed, rank, 2)[step]
    ]
    assert len({batch.y_query.sum().item() for batch in batches}) == 40


def test_two_ddp_processes_train_one_model(here):
    settings = f"train {TINY_RUN} trainer.max_steps=4 trainer.accelerator=cpu"
    subprocess.run([*COMMAND, *settings.split(), "-m", "trainer.devices=2", "out=two"], check=True, timeout=200)
    run(f"{settings} out=one")
    assert read_record(here / "two/0/model.safetensors")["training"]["tables"] == 2 * 4 * 2
    assert not torch.equal(*(weights(folder)["rule.embed_y.weight"] for folder in ("two/0", "one")))


def test_a_budget_in_minutes_ends_the_run(here):
    run(f"train {TINY_RUN} trainer.max_minutes=0.005 out=a")
    assert read_record(here / "a/model.safetensors")["training"]["seconds"] >= 0.3


def test_the_paper_size_tabpfn_takes_steps(here):
    run(
        "train logger=csv model=tabpfn_paper prior=scm_paper prior.max_cells=40 prior.features=[2,4] "
        "prior.queries=4 trainer.draws=1 trainer.max_steps=2 trainer.validations=1 trainer.validation_batches=1 "
        "out=a"
    )
    training = read_record(here / "a/model.safetensors")["training"]
    assert training["steps"] == 2
    assert training["weights"] > 7e6


def test_an_out_is_never_overwritten_or_shared(here):
    run(f"train {TINY_RUN} trainer.max_steps=1 out=a")
    before = (here / "a/model.safetensors").read_bytes()
    assert "seed was 0, now 1" in refusal(f"train {TINY_RUN} trainer.max_steps=1 seed=1 out=a")
    run(f"train {TINY_RUN} trainer.max_steps=1 out=a")
    assert (here / "a/model.safetensors").read_bytes() == before
    with exclusive(here / "b"):
        assert "Another run" in refusal(f"train {TINY_RUN} out=b")


def test_a_run_stored_before_a_priors_setting_existed_has_its_default(here):
    command = f"train {TINY_RUN} prior=scm prior.rows=[12,12] prior.mixtures=0 trainer.max_steps=1 out=a"
    run(command)
    record = json.loads((here / "a/run.json").read_text())
    del record["config"]["prior"]["mixtures"]
    (here / "a/run.json").write_text(json.dumps(record))
    run(command)
    assert "prior.mixtures was 0.0, now 0.15" in refusal(command.replace("prior.mixtures=0 ", ""))


def test_a_run_starts_from_stored_weights_sees_new_tables_and_counts_both_stages(here, monkeypatch):
    seen, sample = [], Steps.__getitem__
    monkeypatch.setattr(Steps, "__getitem__", lambda *arguments: seen.append(sample(*arguments)) or seen[-1])
    run(f"train {TINY_RUN} trainer.max_steps=3 optimizer.lr=0.1 out=a")
    run(f"train {TINY_RUN} trainer.max_steps=3 optimizer.lr=1e-9 init=a out=b")
    torch.testing.assert_close(weights("b"), weights("a"))
    assert len({batch.y_query.sum().item() for (batch,) in seen}) == len(seen) >= 6

    first, second = stages(read_record(here / "b/model.safetensors"))
    assert first == read_record(here / "a/model.safetensors")
    seconds = TrainedModel.load("b", "cpu").settings()["train_s"]
    assert seconds == first["training"]["seconds"] + second["training"]["seconds"]
    assert "init was" in refusal(f"train {TINY_RUN} trainer.max_steps=3 optimizer.lr=1e-9 out=b")
    assert "'width': 16" in refusal(f"train {TINY_RUN} model.width=32 init=a out=c")
    assert "No model at" in refusal(f"train {TINY_RUN} init=nowhere out=c")


@pytest.mark.parametrize("model", ["transformer", "tabpfn"])
def test_any_model_trains_on_the_squared_error_too(model):
    for share in (0, 0.5):
        run(f"train {TINY_RUN} model={model} trainer.max_steps=2 optimizer.point_weight={share} out=w{share}")
    first, second = weights("w0"), weights("w0.5")
    assert not all(torch.equal(first[name], second[name]) for name in first)


def test_the_rate_warms_up_and_decays():
    recipe = Recipe(**compose_config("train")["optimizer"])
    assert recipe.rate(0) < recipe.lr / 10 < recipe.lr * 0.99 < recipe.rate(recipe.warmup)
    assert recipe.rate(1) == 0
    assert Budget(100, 1).progress(10, {"seconds": 30, "cpu_seconds": 15}) == 0.5
    assert Budget(100, 1, "cpu").progress(10, {"seconds": 30, "cpu_seconds": 15}) == 0.25


def test_muon_orthogonalises():
    values = torch.linalg.svdvals(orthogonalise(torch.randn(40, 20, generator=torch.Generator().manual_seed(0))))
    assert 0.6 < values.min() < values.max() < 1.3


def test_a_sweep_runs_through_submitit(here):
    settings = f"train -m hydra/launcher=submitit_local {TINY_RUN} trainer.max_steps=1 seed=3 out=sweep"
    subprocess.run([*COMMAND, *settings.split()], check=True, timeout=200)
    assert read_record(here / "sweep/0/model.safetensors")["config"]["seed"] == 3


def test_a_failed_job_closes_its_wandb_run(here):
    import wandb

    assert "abacus" in refusal("train trainer.accelerator=abacus trainer.validation_batches=1 out=a")
    assert len(list(here.glob("a/wandb/offline-run-*"))) == 1
    assert wandb.run is None
