"""Reports from stored predictions, and the store that keeps them."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from support import ROOT, wandb_records, wandb_values

from pfnbench.harness.store import Store, read_scores
from pfnbench.report.calibration import calibration_curves
from pfnbench.report.entries import with_entries
from pfnbench.scoring import LEVELS, METRICS, Predictions, scores_of

ROWS = 2000
CELL = {"dataset": "t", "kind": "regression", "budget_s": 0.0, "candidate_limit": 0, "perturbation": "none"}
CELL |= {"level": 0.0, "status": "ok", "setup_id": "hs", "method_id": "hm", "suite": "made_up", "fit_s": 1.0}
CELL |= {"predict_s": 1.0, "rows": ROWS, "features": 1, "has_categorical": False, "has_missing": False}
# Each method's normal prediction of a standard normal target.
METHODS = {"low": (-1, 1), "high": (1, 1), "narrow": (0, 0.5)}


def normal(mean, std):
    y = norm.ppf((np.arange(ROWS)[:, None] + 0.5) / ROWS)
    quantiles = np.tile(norm.ppf(LEVELS, mean, std), (ROWS, 1, 1))
    return Predictions(np.arange(ROWS), y, mean=np.full_like(y, mean), quantiles=quantiles)


@pytest.fixture
def store(here):
    store = Store(here / "a")
    for place, (method, moments) in enumerate(METHODS.items()):
        store.add(CELL | {"method": method, "fold": 0, "model.width": 16 * place, "predictions": normal(*moments)})
    store.write_scores()
    return store


def test_a_new_metric_and_a_blend_need_no_refit_even_after_a_merge(store, report, undrawn, here):
    @METRICS.register("share_above", kind="regression", best="low")
    def share_above(predictions, margin=0.0):
        return (predictions.target > predictions.mean + margin).mean()

    store.add(CELL | {"method": "broken", "fold": 0, "status": "error: x", "predictions": normal(-3, 1)})
    report("a --out b")
    raw = report("b --metric 'share_above(margin=1),crps' --blend low+high")("regression_raw")
    expected = {"low": 0.5, "high": norm.sf(2), "narrow": norm.sf(1), "low + high": norm.sf(1), "broken": norm.sf(-2)}
    assert raw["share_above (margin=1)"].to_dict() == pytest.approx(expected, abs=1e-3)
    assert raw["bias"][["low", "low + high"]].tolist() == pytest.approx([-1, 0], abs=1e-3)
    assert set(pd.read_parquet("b/predictions")["method"]) == set(METHODS)
    assert len(pd.read_csv("b/tables/cells.csv")["share_above(margin=1)"].dropna()) == 4


def test_calibration_curves_show_overconfidence(store, here):
    rng = np.random.default_rng(0)
    chance = rng.uniform(size=20_000)
    honest = Predictions(
        np.arange(len(chance)), (rng.random(len(chance)) < chance).astype(int), np.c_[1 - chance, chance]
    )
    store.add(CELL | {"dataset": "u", "kind": "classification", "method": "honest", "fold": 0, "predictions": honest})
    cells = with_entries(read_scores([here / "a"])).assign(source=here / "a")
    curves = {kind: calibration_curves(own, kind) for kind, own in cells.groupby("kind")}
    narrow, honest = curves["regression"]["narrow"], curves["classification"]["honest"]
    np.testing.assert_allclose(narrow, 2 * norm.cdf(0.5 * norm.ppf((1 + narrow.index) / 2)) - 1, atol=2e-3)
    np.testing.assert_allclose(honest, np.arange(0.55, 1, 0.1), atol=0.025)


def test_a_report_after_a_kill_reads_every_finished_cell_and_counts_the_rest(store, report, undrawn, here):
    planned = [CELL | {"method": method, "fold": 1} for method in METHODS]
    store.expect(planned)
    store.add(planned[0] | {"predictions": normal(0, 1)})
    report("a")
    assert "Of 6 cells, 2 have not run." in (here / "a/report.html").read_text()


def test_dropping_a_method_frees_its_name(store, here):
    store.drop(["low"])
    Store(here / "a").check([CELL | {"method": "low", "fold": 0, "method_id": "hnew"}])
    assert {*read_scores([here / "a"])["method"], *pd.read_parquet("a/predictions")["method"]} == {"high", "narrow"}


@pytest.mark.parametrize("pattern", ["scores.csv", "cells/*.json", "predictions/*.parquet", "evaluations.json"])
def test_a_damaged_file_is_named(store, report, undrawn, here, pattern):
    (here / "a/evaluations.json").write_text("[" + " " * 20 + "]")
    if pattern.startswith("cells"):
        (here / "a/scores.csv").unlink()
    path = min((here / "a").glob(pattern))
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ValueError, match=f"{path.name} is damaged"):
        report("a")


def decoded(records):
    """The id, name, config and summary of an offline run."""
    run = next(record.run for record in records if record.HasField("run"))
    summary = wandb_values(item for record in records for item in record.summary.update)
    return {"id": run.run_id, "name": run.display_name, "config": wandb_values(run.config.update), "summary": summary}


def test_wandb_has_one_run_for_each_method_and_no_twin(store, report, here):
    def runs():
        return sorted(map(decoded, wandb_records(here / "a").values()), key=lambda run: run["name"])

    report("a", "wandb")
    first = {run["name"]: run for run in runs()}
    assert len(first) == len(runs()) == 4
    assert first["narrow"]["config"]["model"] == {"width": 32}
    assert [first[name]["summary"]["made_up/regression/normalised_rmse"] for name in METHODS] == [0, 0, 1]
    assert first["high"]["summary"]["made_up/regression/bias"] == pytest.approx(1, abs=1e-3)
    (file,) = here.glob("a/wandb/offline-run-*/files/media/table/cells*.json")
    cells = pd.DataFrame(**{key: json.loads(file.read_text())[key] for key in ("columns", "data")})
    assert cells.set_index("method")["rmse"].to_dict() == pytest.approx(
        {"low": 2**0.5, "high": 2**0.5, "narrow": 1}, abs=1e-3
    )
    report("a --drop low", "wandb")
    assert [run["id"] for run in runs()] == [run["id"] for name, run in first.items() if name != "low"]


def test_scores_and_predictions_of_format_2_open_whole(report, undrawn, here):
    shutil.copytree(ROOT / "tests/report/fixtures/format_2", here / "a")
    written, store = pd.read_csv("a/scores.csv"), Store(here / "a")
    pd.testing.assert_frame_equal(read_scores([here / "a"])[written.columns], written, check_dtype=False)
    for cell in store.cells.values():
        scores = scores_of(store.predictions(cell))
        assert scores == pytest.approx({name: cell[name] for name in scores})
        assert {"brier", "crps"} & set(scores)
    assert report("a --metric 'coverage(level=0.5)'")("regression_raw")["50% coverage"].count() == 1
