"""Files that a release wrote must open in every later one. Never edit a fixture: add one for each new version."""

import json
import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from support import ROOT, houses, run

from pfnbench import PFNClassifier, PFNRegressor
from pfnbench.harness.store import Store, read_scores
from pfnbench.models.storage import read_record

VERSIONS = sorted((ROOT / "tests" / "fixtures").glob("format_*"))


@pytest.fixture(params=VERSIONS, ids=lambda folder: folder.name)
def stored(request, here):
    shutil.copytree(request.param, here, dirs_exist_ok=True)
    return here


@pytest.mark.parametrize("model", ["row", "residual", "low_rank", "tabpfn"])
def test_models_predict_as_they_did(stored, model):
    (x, y), expected = houses(30), json.loads((stored / "predictions.json").read_text())[model]
    path = f"{model}.safetensors"
    np.testing.assert_allclose(
        PFNRegressor(path).fit(x, y).predict(x[:3], return_std=True), expected["regression"], rtol=1e-3
    )
    np.testing.assert_allclose(PFNClassifier(path).fit(x, y > 250).predict_proba(x[:3]), expected["classes"], atol=1e-3)


def test_a_kernel_pfn_predicts_about_as_it_did(stored):
    """Its weights are kept whole, but its head and the order in which it reads rows have changed."""
    (x, y), expected = houses(30), json.loads((stored / "predictions.json").read_text())["kernel"]
    mean, std = expected["regression"]
    assert (np.abs(PFNRegressor("kernel.safetensors").fit(x, y).predict(x[:3]) - mean) < 0.5 * np.array(std)).all()
    probabilities = PFNClassifier("kernel.safetensors").fit(x, y > 250).predict_proba(x[:3])
    np.testing.assert_allclose(probabilities, expected["classes"], atol=0.03)


def test_a_kernel_pfn_of_format_2_predicts_as_it_did():
    folder, (x, y) = ROOT / "tests/fixtures/models_2", houses(30)
    path, expected = folder / "kernel.safetensors", json.loads((folder / "predictions.json").read_text())
    np.testing.assert_allclose(
        PFNRegressor(path).fit(x, y).predict(x[:3], return_std=True), expected["regression"], rtol=1e-3
    )
    np.testing.assert_allclose(PFNClassifier(path).fit(x, y > 250).predict_proba(x[:3]), expected["classes"], atol=1e-3)


def test_an_interrupted_run_resumes(stored):
    run((stored / "interrupted" / "command.txt").read_text().removeprefix("pfnbench "))
    assert read_record(stored / "interrupted" / "model.safetensors")["training"]["tables"] == 2 * 4
    assert pd.read_csv("interrupted/curve.csv")["step"].tolist() == [2, 4]


def test_scores_open_whole(stored):
    written = pd.read_csv("scores/scores.csv")
    pd.testing.assert_frame_equal(read_scores([stored / "scores"])[written.columns], written, check_dtype=False)
    run("report scores --logger csv")
    (stored / "scores" / "scores.csv").unlink()
    assert sorted(cell["rmse"] for cell in Store(stored / "scores").cells.values()) == pytest.approx(
        sorted(written["rmse"])
    )


def test_pickled_row_pfns_predict_as_they_did():
    folder, (x, _) = ROOT / "tests" / "fixtures" / "format_1", houses(30)
    expected = json.loads((folder / "predictions.json").read_text())
    for name, estimator in pickle.loads((folder / "row_estimators.pickle").read_bytes()).items():
        np.testing.assert_allclose(estimator.predict(x[:3], return_std=True), expected[name]["regression"], rtol=1e-3)
