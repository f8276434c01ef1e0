import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import houses

from pfnbench import PFNClassifier, PFNRegressor
from pfnbench.models import KernelPFN

REPEATS_ARE_COPIES = {
    f"check_sample_weight_equivalence_on_{layout}_data": "A repeated row is taken for a copy, not for a heavier row."
    for layout in ("dense", "sparse")
}


@parametrize_with_checks([PFNClassifier(), PFNRegressor()], expected_failed_checks=lambda _: REPEATS_ARE_COPIES)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("model", "accuracy"), [("kernel", 0.95), ("tabpfn_small", 0.8)])
def test_shipped_classifiers_work_in_a_cross_validated_pipeline(model, accuracy):
    pipeline = make_pipeline(StandardScaler(), PFNClassifier(model))
    assert cross_val_score(pipeline, *load_wine(return_X_y=True), cv=3).mean() > accuracy


def test_intervals_cover_and_the_views_of_the_distribution_agree():
    (x, y), (new_x, new_y) = houses(200), houses(1000, seed=1)
    regressor = PFNRegressor().fit(x, y)
    low, median, high = regressor.predict_quantiles(new_x, [0.05, 0.5, 0.95]).T
    mean, std = regressor.predict(new_x, return_std=True)
    assert 0.85 < np.mean((low < new_y) & (new_y < high)) < 0.95
    assert np.median(std) == pytest.approx(5, rel=0.25)
    assert np.abs(mean - median).mean() < 1
    assert regressor.predict_log_density(new_x, new_y).mean() == pytest.approx(
        -np.log(5 * np.sqrt(2 * np.pi * np.e)), abs=0.15
    )


def test_the_context_is_encoded_once_and_a_pickle_rebuilds_it(monkeypatch):
    x, y = houses()
    calls, encode = [], KernelPFN.encode
    monkeypatch.setattr(KernelPFN, "encode", lambda self, context: calls.append(1) or encode(self, context))
    regressor = PFNRegressor().fit(x, y)
    cached = regressor.predict(x)
    regressor.predict(x[:1])
    assert len(calls) == 1
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(regressor)).predict(x), cached)
    assert len(calls) == 2


def test_prediction_imports_no_training_or_boosting_library():
    heavy = {"lightning", "hydra", "wandb", "xgboost", "catboost", "lightgbm", "openml", "pandapower"}
    code = "import sys; from pfnbench import PFNClassifier as C; C().fit([[0], [1]], [0, 1]); print(*sys.modules)"
    assert not heavy & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
