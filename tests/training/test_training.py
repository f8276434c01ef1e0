import json
import os
import random
import signal
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import safetensors.torch
import torch
from support import COMMAND, TINY_RUN, refusal, run, settings_of, wait_until, wandb_records, wandb_values

from pfnbench.harness.methods import TrainedModel
from pfnbench.models.storage import read_record, stages
from pfnbench.priors.gp import GPPrior
from pfnbench.runs.folder import exclusive
from pfnbench.training.data import Steps
from pfnbench.training.module import PFNModule
from pfnbench.training.settings import OptimizerSettings, TrainerSettings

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
        for batch in Steps(GPPrior(rows=2, queries=1), seed, rank, 2)[step, 0.0]
    ]
    assert len({batch.y_query.sum().item() for batch in batches}) == 40


def test_two_ranks_take_the_steps_of_one_process_that_sees_both_streams_and_leave_nothing_behind(here, monkeypatch):
    settings = f"train {TINY_RUN} trainer.max_steps=4 trainer.accelerator=cpu optimizer.lr=0.02 optimizer.warmup=0"
    variables = dict(os.environ)
    run(f"{settings} -m trainer.devices=2,1 out=sweep")
    assert not {"LOCAL_RANK", "WORLD_SIZE", "MASTER_PORT"} & (os.environ.keys() - variables.keys())
    assert not torch.distributed.is_initialized()
    assert read_record(here / "sweep/0/model.safetensors")["training"]["tables"] == 2 * 4 * 2

    own = Steps.__getitem__
    monkeypatch.setattr(
        Steps, "__getitem__", lambda steps, step: own(steps, step) + own(Steps(steps.prior, steps.seed, 1, 1), step)
    )
    run(f"{settings} out=both")
    two, first_alone, both = (weights(folder)["rule.embed_y.weight"] for folder in ("sweep/0", "sweep/1", "both"))
    torch.testing.assert_close(two, both, rtol=0, atol=1e-4)
    assert (two - first_alone).abs().max() > 1e-2


def test_too_few_slurm_tasks_are_refused(here, monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "1")
    assert "srun --nodes=1 --ntasks-per-node=2" in refusal(f"train {TINY_RUN} trainer.devices=2 out=a")
    assert not (here / "a").exists()


@pytest.mark.parametrize(("clock", "steps"), [("wall", 6), ("cpu", 12)])
def test_a_budget_in_minutes_ends_on_the_first_step_past_it_and_does_not_count_validation(
    here, monkeypatch, clock, steps
):
    now, step, validate = [0.0], PFNModule.training_step, PFNModule.validation_step

    def taking(seconds, function):
        return lambda *arguments: now.append(now[-1] + seconds) or function(*arguments)

    clocks = SimpleNamespace(perf_counter=lambda: now[-1], process_time=lambda: now[-1] / 2)
    monkeypatch.setattr("pfnbench.training.module.time", clocks)
    monkeypatch.setattr(PFNModule, "training_step", taking(11, step))
    monkeypatch.setattr(PFNModule, "validation_step", taking(100, validate))
    run(f"train {TINY_RUN} trainer.max_minutes=1.05 trainer.clock={clock} trainer.validations=3 out=a")
    training = read_record(here / "a/model.safetensors")["training"]
    assert (training["steps"], training["seconds"]) == (steps, 11 * steps)


def signal_at_step(monkeypatch, step, number):
    take = PFNModule.training_step

    def signalling(module, *arguments):
        if module.global_step + 1 == step:
            signal.raise_signal(number)
        return take(module, *arguments)

    monkeypatch.setattr(PFNModule, "training_step", signalling)


@pytest.mark.parametrize(("number", "step"), [(signal.SIGTERM, 2), (signal.SIGINT, 3)])
def test_a_signal_saves_the_step_says_so_and_gives_its_exit_code(number, step, monkeypatch, capsys):
    settings = f"train {TINY_RUN} trainer.max_steps=6 trainer.validations=2"
    run(f"{settings} out=whole")
    signal_at_step(monkeypatch, step, number)
    with pytest.raises(SystemExit) as stopped:
        run(f"{settings} out=broken")
    assert stopped.value.code == 128 + number
    assert f"Stopped by {number.name}" in capsys.readouterr().err
    assert torch.load("broken/checkpoint.ckpt", weights_only=True)["global_step"] == step
    run(f"{settings} out=broken")
    torch.testing.assert_close(weights("broken"), weights("whole"), rtol=0, atol=0)
    assert pd.read_csv("broken/curve.csv")["step"].tolist() == [3, 6]


def test_under_submitit_sigterm_leaves_the_job_alive_for_its_requeue(here, monkeypatch):
    monkeypatch.setenv("SUBMITIT_EXECUTOR", "slurm")
    signal_at_step(monkeypatch, 1, signal.SIGTERM)
    run(f"train {TINY_RUN} trainer.max_steps=3 trainer.validations=1 out=a")
    assert read_record(here / "a/model.safetensors")["training"]["steps"] == 3


def test_wandb_holds_one_run_across_a_resume_with_its_settings_curves_and_weights(here, monkeypatch):
    monkeypatch.setenv("WANDB_PROJECT", "mine")
    settings = f"train {TINY_RUN} logger=wandb model.attention=va trainer.max_steps=25 trainer.validations=1 out=a"
    signal_at_step(monkeypatch, 13, signal.SIGINT)
    with pytest.raises(SystemExit):
        run(settings)
    run(settings)
    records = [record for own in wandb_records("a").values() for record in own]
    opened = [record.run for record in records if record.HasField("run")]
    assert len(opened) == 2
    assert {(one.run_id, one.project) for one in opened} == {(opened[0].run_id, "mine")}
    assert wandb_values(opened[0].config.update)["model"]["attention"] == "va"
    assert any(record.metric.glob_name == "*" and record.metric.step_metric == "step" for record in records)
    history = pd.DataFrame(wandb_values(record.history.item) for record in records if record.HasField("history"))
    trained = history.dropna(subset="train/loss").set_index("step")
    expected = {step: OptimizerSettings().rate((step - 1) / 25) for step in (10, 20, 25)}
    assert trained["train/learning_rate"].to_dict() == pytest.approx(expected)
    assert (trained[["train/gradient_norm", "train/tables_per_second"]] > 0).all(axis=None)
    (artifact,) = (record.artifact for record in records if record.HasField("artifact"))
    (entry,) = artifact.manifest.contents
    assert Path(entry.local_path).read_bytes() == (here / "a/model.safetensors").read_bytes()
    assert "WANDB_MODE" not in os.environ


def test_the_users_wandb_mode_wins(here, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "disabled")
    run(f"train {TINY_RUN} logger=wandb trainer.max_steps=1 out=a")
    assert not wandb_records("a")
    assert os.environ["WANDB_MODE"] == "disabled"


@pytest.mark.parametrize("name", ["run.json", "model.safetensors"])
def test_a_damaged_file_is_named(here, name):
    command = f"train {TINY_RUN} trainer.max_steps=1 out=a"
    run(command)
    (here / "a" / name).write_bytes((here / "a" / name).read_bytes()[:-50])
    assert name in refusal(command)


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


def test_a_run_stored_before_a_priors_setting_existed_is_migrated(here):
    command = f"train {TINY_RUN} prior=scm prior.rows=[12,12] prior.mixtures=0 trainer.max_steps=1 out=a"
    run(command)
    record = json.loads((here / "a/run.json").read_text())
    del record["config"]["prior"]["mixtures"], record["format_version"], record["plugin_code"]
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
    recipe = OptimizerSettings()
    assert recipe.rate(0) < recipe.lr / 10 < recipe.lr * 0.99 < recipe.rate(recipe.warmup)
    assert recipe.rate(1) == 0
    assert TrainerSettings(100, 1).progress(10, {"seconds": 30, "cpu_seconds": 15}) == 0.5
    assert TrainerSettings(100, 1, clock="cpu").progress(10, {"seconds": 30, "cpu_seconds": 15}) == 0.25


def test_a_sweep_runs_through_submitit(here):
    settings = f"train -m hydra/launcher=submitit_local {TINY_RUN} trainer.max_steps=1 seed=3 out=sweep"
    subprocess.run([*COMMAND, *settings.split()], check=True, timeout=200)
    assert read_record(here / "sweep/0/model.safetensors")["config"]["seed"] == 3


def test_a_failed_job_closes_its_wandb_run(here, monkeypatch):
    import wandb

    monkeypatch.setattr(PFNModule, "training_step", lambda *_: float("many"))
    assert "many" in refusal(f"train {TINY_RUN} logger=wandb out=a")
    (records,) = wandb_records("a").values()
    assert [record.exit.exit_code for record in records if record.HasField("exit")] == [1]
    assert wandb.run is None


def test_a_chosen_optimizer_wins_over_a_models_recipe():
    own, chosen = (settings_of(f"train model=kernel {choice}").optimizer for choice in ("", "optimizer=adamw"))
    assert (own.name, chosen.name, chosen.lr) == ("muon", "adamw", own.lr)


def test_a_sweep_gives_a_rules_setting_to_that_rule_alone(here):
    run(f"train -m {TINY_RUN} trainer.max_steps=0 model.attention=va,residual_dva model.solver_steps=2,3 out=a")
    models = {path.parent.name: read_record(path)["config"]["model"] for path in here.glob("a/*/model.safetensors")}
    assert {name: model.get("solver_steps") for name, model in models.items()} == {"0": None, "2": 2, "3": 3}
