import json

import pandas as pd
import pytest
from support import run

from pfnbench.cli.help import names_in
from pfnbench.report.entries import with_entries
from pfnbench.settings.parts import build, checked
from pfnbench.studies import sweep
from pfnbench.studies.ablation import worth_table
from pfnbench.studies.dva.claims import Estimate, _failure_of_va, estimate
from pfnbench.studies.runner import open_study
from pfnbench.studies.settings import StudySettings
from pfnbench.studies.study import Scores, Training
from pfnbench.studies.tabular import main_table
from pfnbench.training.prepare import model_parameters

HEADLINE_TABLES = {
    "ablation": "cases",
    "calibration": "calibration",
    "dev": "head_to_head",
    "dva": "claims",
    "powerflow": "errors",
    "robustness": "classification_robustness",
    "speed": "sizes",
    "tabular": "main",
    "variants": "tuned_classification",
}


@pytest.mark.parametrize("study", names_in("pfnbench.experiments"))
def test_every_study_runs_at_smoke_scale(study, here):
    run(f"reproduce {study} scale=smoke logger=csv workers=1 'evaluate=[\"workers=1\"]' out=a")
    assert len(pd.read_csv(f"a/tables/{HEADLINE_TABLES[study]}.csv"))
    assert json.loads((here / "a/study.json").read_text())["command"].startswith(
        f"pfnbench reproduce {study} scale=smoke"
    )
    for path in here.glob("a/evaluations/*/scores.csv"):
        assert (pd.read_csv(path)["status"] == "ok").all()


def declared(name, scale, here, **changes):
    (here / "manifest.csv").touch()
    study, code = open_study(StudySettings(name, scale, data=str(here), set=changes))
    getattr(code, "plan", sweep.plan)(study)
    return study


def test_every_variant_trains_with_every_seed_and_a_reference_model_with_the_first(here):
    study = declared("variants", "small", here, backbones=["cnn"], seeds=[3, 4])
    runs = [f"{folder.parent.name}/{values['seed']}" for folder, values in study.steps[0].runs.items()]
    assert runs == ["cnn_va/3", "cnn_dva/3", "cnn_va/4", "cnn_dva/4", "plain_row_transformer/3"]


@pytest.mark.parametrize("scale", ["small", "paper"])
@pytest.mark.parametrize("name", names_in("pfnbench.experiments"))
def test_every_run_and_evaluation_of_the_larger_scales_has_valid_settings(name, scale, here):
    # One of each kind of run is enough.
    few = {"seeds": [0], "deciding_seeds": [0], "rates": [1e-3], "backbones": ["cnn"]} if name == "dva" else {}
    study = declared(name, scale, here, **few)
    assert any(isinstance(step, Scores) for step in study.steps)
    for step in (step for step in study.steps if isinstance(step, Training)):
        for settings in study.training_settings(step.runs):
            assert build(settings.prior).domain.features > 0
            checked(model_parameters(settings.model), settings.model.settings, "model.")


def test_the_deciding_runs_are_declared_once_and_at_paper_scale_are_twice_as_long_as_the_grids(here):
    study = declared("dva", "paper", here, parts=["variants", "convergence"], context_shares=[1], rates=[1e-3])
    runs = [run for step in study.steps if isinstance(step, Training) for run in step.runs.items()]
    steps = [
        (out.parent.name, values["trainer.max_steps"])
        for out, values in runs
        if out.name == "5d_transformer_dva_softmax_0"
    ]
    assert steps == [("grid", round(6.4e8 / (2 * 420))), ("convergence", round(2 * 6.4e8 / (2 * 420)))]


def test_a_verdict_needs_the_whole_interval():
    assert [
        Estimate(0.6, low, high, "seeds").within(low=0.5) for low, high in ((0.55, 0.7), (0.4, 0.7), (0.1, 0.4))
    ] == [True, None, False]


def test_an_estimate_takes_each_seed_against_the_shared_reference():
    rows = [(0, "mean", 4.0), (0, "a", 1.0), (1, "a", 2.0), (2, "a", 3.0)]
    cells = pd.DataFrame(rows, columns=["seed", "variant", "kl"]).assign(dataset="t", dimensions=5)
    found = estimate(cells, 5, lambda kl: kl["a"] / kl["mean"])
    assert (found.value, found.high) == pytest.approx((0.5, 0.5 + 4.303 * 0.25 / 3**0.5), abs=1e-3)


@pytest.mark.parametrize(
    ("va", "dva", "verdict"), [(0.99, 0.5, "holds"), (0.99, 0.99, "inconclusive at this budget"), (0.5, 0.5, "fails")]
)
def test_va_is_blamed_only_where_dva_learns(va, dva, verdict):
    losses = {"mean": 1.0, "transformer va": va, "transformer dva": dva}
    rows = [(table, name, kl) for table in "ab" for name, kl in losses.items()]
    cells = pd.DataFrame(rows, columns=["dataset", "variant", "kl"]).assign(seed=0, dimensions=50)
    assert _failure_of_va(cells, [50])["verdict"] == verdict


def test_a_parts_worth_is_the_geometric_mean_of_its_ratios_to_the_whole():
    rows = [("a", "whole", 1.0), ("a", "no warp", 2.0), ("b", "whole", 100.0), ("b", "no warp", 72.0)]
    cells = pd.DataFrame(rows, columns=["dataset", "entry", "rmse"]).assign(kind="regression", fold=0, failed=False)
    assert worth_table({"tables": cells})["tables: RMSE"].to_dict() == {"no warp": pytest.approx(20)}


def test_the_main_table_shows_how_far_each_search_got():
    rows = [(table, 0, 0, None, 2.0) for table in "abcd"]
    rows += [(table, 30, 30, count, 1.0) for table, count in zip("abcd", (0, 3, 4, 90), strict=True)]
    cells = pd.DataFrame(rows, columns=["dataset", "budget_s", "tune_s", "candidates", "rmse"]).assign(
        method="svm", kind="regression", fold=0, status="ok", perturbation="none", level=0, r2=0.5, fit_s=1, predict_s=0
    )
    header, default, tuned = main_table(with_entries(cells.assign(candidate_limit=0))).cells
    assert (header[-2:], default[-2:], tuned[-2:]) == (["candidates", "% with none"], ["", ""], ["3", "25"])
