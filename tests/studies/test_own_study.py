"""The files and commands of docs/studies.md, in a folder outside the checkout."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import ROOT, blocks_of, refusal, run, wandb_records, wandb_values

from pfnbench.api import StudySettings
from pfnbench.models.storage import read_record
from pfnbench.studies import sweep
from pfnbench.studies.runner import open_study
from pfnbench.studies.study import Training

PAGE = ROOT / "docs" / "studies.md"
COMMANDS = [line.removeprefix("pfnbench ") for _, block in blocks_of(PAGE, "bash") for line in block.splitlines()]
RULES = ["DVA", "Tempered DVA", "VA"]


@pytest.fixture(autouse=True)
def files(here, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for _, text in blocks_of(PAGE, "python|yaml"):
        Path(text.splitlines()[0].removeprefix("# ")).write_text(text)


def test_a_plugin_rule_goes_from_one_file_to_a_papers_table_and_then_a_new_metric_needs_no_fit(here, capsys):
    dry_run, study, new_metric = COMMANDS[:3]
    run(dry_run)
    said = capsys.readouterr().err
    assert ["9 runs, 9 to run; 2,700 steps" in said, "gp: 144 cells, 144 to run" in said] == [True, True]
    assert not (here / "runs").exists()

    run(f"{study} scale=smoke workers=1 evaluate.workers=1 seed=10")
    out = here / "runs/sharper"
    trained = [read_record(path)["config"] for path in out.rglob("model.safetensors")]
    assert {(one["model"]["attention"], one["model"].get("temperature"), one["seed"]) for one in trained} == {
        (rule, temperature, seed)
        for rule, temperature in (("va", None), ("dva", None), ("tempered", 0.5))
        for seed in (10, 11)
    }
    summary = pd.read_csv(out / "tables/summary.csv", index_col="method")
    assert sorted(summary.index) == RULES
    latex = (out / "tables/summary.tex").read_text()
    assert all(word in latex for word in (r"\caption", r"\pm", "Holm", "outliers", *RULES))
    records = [record for own in wandb_records(out).values() for record in own]
    configs = [wandb_values(record.run.config.update) for record in records if record.HasField("run")]
    models = [(config["entry"], config["model"].get("temperature")) for config in configs if "entry" in config]
    assert sorted(models) == sorted(2 * list(zip(RULES, (None, 0.5, None), strict=True)))
    assert any("gp/regression/normalised_rmse" in wandb_values(record.summary.update) for record in records)

    stored = {path: path.stat().st_mtime_ns for path in out.glob("evaluations/*/*/*")}
    run(f"{new_metric} --logger csv")
    assert "CRPS" in (out / "tables/summary.tex").read_text()
    assert sorted(pd.read_csv(out / "tables/summary.csv")["method"]) == RULES
    assert stored == {path: path.stat().st_mtime_ns for path in out.glob("evaluations/*/*/*")}


def test_a_study_with_tables_of_its_own(here):
    run(COMMANDS[3])
    cells = pd.read_csv("runs/timing/evaluations/tables/scores.csv")
    slowest = pd.read_csv("runs/timing/tables/slowest.csv", index_col="method")["fit_s"]
    np.testing.assert_allclose(slowest, cells.groupby("method")["fit_s"].max(), rtol=1e-4)
    study, _ = open_study(StudySettings("timing.yaml", out="runs/timing"))
    scores = sweep.plan(study)["tables"]
    for _, cell in scores.cells.iterrows():
        predictions = scores.predictions(cell)
        assert np.mean(predictions.probabilities.argmax(1) == predictions.target) == pytest.approx(cell["accuracy"])


def test_a_rules_own_setting_is_swept_for_that_rule_alone_from_any_folder(here, monkeypatch):
    (here / "elsewhere").mkdir()
    monkeypatch.chdir(here / "elsewhere")
    study, _ = open_study(StudySettings("../sharper.yaml", set={"sweep.seed": [0], "sweep.model.temperature": [1, 2]}))
    sweep.plan(study)
    (runs,) = (step.runs for step in study.steps if isinstance(step, Training))
    names = ["attention=va", "attention=dva", *(f"attention=tempered_temperature={value}" for value in (1, 2))]
    assert [run.parent.name for run in runs] == names


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("set.refrence=dva", "no setting 'refrence'"),
        ("set.training.model.temprature=2", "no setting 'model.temprature'"),
        ("set.training.model.temperature=hot", "model.temperature must be a valid number"),
        ("set.reference=dav", "dav"),
        ("set.group_by=[atention]", "atention"),
        ("set.metrics=[crsp]", "crsp"),
        ("set.methods=[catbost]", "Did you mean catboost?"),
        ("set.suites.tables.suite.only=[diabetis]", "no table 'diabetis'"),
        ("set.suites.gp.suite.prior.features=30", "past this model's limit"),
        ("set.sweep.seed=3", "a list of values"),
        ("train.seed=1", "would undo the sweep"),
        ("evaluate.out=there", "set for the whole study"),
        ("scale=paper", "no section for scale=paper"),
    ],
)
def test_a_mistake_is_found_before_anything_trains(here, change, message):
    assert message in refusal(f"reproduce sharper.yaml scale=smoke {change}")
    assert not (here / "runs").exists()
