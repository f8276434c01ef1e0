import os
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import ParameterSampler, cross_val_score
from support import house_task, settings_of

from pfnbench.baselines.boosters import CatBoost, LightGBM
from pfnbench.baselines.classical import Linear
from pfnbench.baselines.gp import FittedGP
from pfnbench.baselines.tuner import best_params, configured, search
from pfnbench.harness.methods import resolve_methods
from pfnbench.scoring.estimators import class_probabilities
from pfnbench.tasks import seeded_folds

TUNED = ["xgboost", "catboost", "lightgbm", "random_forest", "linear", "svm", "mlp"]
pytestmark = pytest.mark.filterwarnings("ignore")


def method(name, *settings):
    return resolve_methods(settings_of(" ".join(["evaluate", f"methods=[{name}]", *settings])))[name]


def messy(kind):
    task = house_task(kind, rows=200)
    x = task.x.assign(
        area=task.x["area"] * 1e-3 + 1e9,
        empty=pd.Categorical([None] * 200, ["a"]),
        id=[f"r{row}" for row in range(200)],
    )
    x.loc[::9, "town"], x.loc[1::50, "rooms"] = None, np.inf
    y = task.y * 1e-12 if kind == "regression" else np.r_[1, task.y[1:-1] * 2, 3]  # one class of one row; one unseen
    return replace(task, x=x.set_axis(['a,"b"', "[ü]", "c:d", "{}", "<e>"], axis=1), y=y)


@pytest.mark.parametrize("kind", ["classification", "regression"])
@pytest.mark.parametrize("name", [*TUNED, "gp"])
def test_every_baseline_learns_from_a_messy_table(name, kind):
    task = messy(kind)
    quick = {"n_estimators": 150} if name == "catboost" else {}
    estimator = configured(method(name), task, 0, 1, quick).fit(task.x[:150], task.y[:150])
    if kind == "regression":
        assert np.corrcoef(estimator.predict(task.x[150:]), task.y[150:])[0, 1] > 0.8
    else:
        probabilities = class_probabilities(estimator, task.x[150:], 4)
        assert not probabilities[:, 3].any()
        assert roc_auc_score(task.y[150:] == 2, probabilities[:, 2]) > 0.85


@pytest.mark.parametrize("spaces", ["narrow", "paper"])
@pytest.mark.parametrize("name", TUNED)
def test_every_space_holds_settings_that_its_library_takes(name, spaces):
    for kind in ("classification", "regression"):
        task, chosen = house_task(kind, rows=40), method(name, f"spaces={spaces}")
        (params,) = ParameterSampler(chosen.space(kind), 1, random_state=0)
        params |= {"n_estimators": 5} if "n_estimators" in params else {}
        estimator = configured(chosen, task, 0, 1, params)
        extra = {"validation": (task.x, task.y)} if params.get("stop_early") else {}
        estimator.fit(task.x, task.y, **extra)
        assert np.isfinite(
            class_probabilities(estimator, task.x, 2) if task.classes else estimator.predict(task.x)
        ).all()


def test_the_search_starts_at_the_default_sees_only_training_rows_and_repeats():
    task = house_task()
    train, test = task.folds[0]
    poisoned = replace(task, y=np.where(np.isin(np.arange(len(task.y)), test), np.nan, task.y))
    trials, again = (list(search(Linear(), one, train, 0, 1, 4)) for one in (task, poisoned))
    folds = seeded_folds(task.y[train], task.kind, 5, 0)
    default = cross_val_score(
        Linear().build(task, 0, 1), task.x.iloc[train], task.y[train], cv=folds, scoring="neg_root_mean_squared_error"
    )
    assert (trials[0].params, trials[0].score) == ({}, pytest.approx(default.mean()))
    assert [(trial.params, trial.score) for trial in trials] == [(trial.params, trial.score) for trial in again]
    assert best_params(trials) == trials[np.argmax([trial.score for trial in trials])].params


def test_early_stopping_sets_the_number_of_trees():
    task = house_task("classification")
    trial = list(search(LightGBM(), task, task.folds[0][0], 0, 1, 2))[1]
    assert trial.score > 0.9
    assert 1 <= trial.params["n_estimators"] < 3000


def test_the_gp_agrees_with_scikit_learns():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(80, 2))
    y = np.sin(2 * x[:, 0]) + 0.3 * x[:, 1] + 0.1 * rng.normal(size=80)
    reference = GaussianProcessRegressor(1.0 * kernels.RBF([1, 1]) + kernels.WhiteKernel(), normalize_y=True).fit(
        x[:60], y[:60]
    )
    ours = (
        FittedGP("rbf", tolerance=1e-9, spread=1e6)
        .build(house_task(), 0, 1)
        .set_params(column_types=None)
        .fit(pd.DataFrame(x[:60]), y[:60])
    )
    np.testing.assert_allclose(
        ours.predict(pd.DataFrame(x[60:]), return_std=True), reference.predict(x[60:], return_std=True), atol=2e-3
    )


def test_catboosts_refit_is_the_model_that_stopped_early():
    task = house_task("classification", rows=200)
    x = task.x.assign(street=[f"s{row % 9}" for row in range(200)])
    params = {"n_estimators": 3000, "learning_rate": 0.2, "stop_early": True, "depth": 4}
    task = replace(task, x=x, y=np.where(np.arange(200) % 7, task.y, 1 - task.y))
    validated = configured(CatBoost(), task, 0, 1, params).fit(x[:150], task.y[:150], (x[150:], task.y[150:]))
    assert validated.learned_params_["n_estimators"] < 200
    refitted = configured(CatBoost(), task, 0, 1, params | validated.learned_params_).fit(x[:150], task.y[:150])
    np.testing.assert_allclose(refitted.predict_proba(x), validated.predict_proba(x), atol=1e-9)


@pytest.mark.filterwarnings("error")
def test_lightgbm_stops_early_without_a_deprecated_argument():
    task = house_task()
    estimator = configured(LightGBM(), task, 0, 1, {"n_estimators": 900, "stop_early": True})
    assert estimator.fit(task.x[:90], task.y[:90], (task.x[90:], task.y[90:])).learned_params_["n_estimators"] < 900


@pytest.mark.parametrize(
    ("name", "quick"), [("realmlp", "n_epochs=24"), ("tabm", "n_epochs=24 tabm_k=2 batch_size=32"), ("xrfm", "")]
)
def test_pytabkits_methods_learn_from_a_messy_table_and_take_their_spaces(name, quick):
    pytest.importorskip("pytabkit")
    chosen = method(name, *(f"options.{name}.params.{setting}" for setting in quick.split()))
    for kind in ("classification", "regression"):
        task = messy(kind)
        for params in ParameterSampler(chosen.space(kind), 1, random_state=0):
            configured(chosen, task, 0, 1, params)
        estimator = configured(chosen, task, 0, 1, {}).fit(task.x[:150], task.y[:150])
        if kind == "regression":
            assert np.corrcoef(estimator.predict(task.x[150:]), task.y[150:])[0, 1] > 0.8
        else:
            assert roc_auc_score(task.y[150:] == 2, class_probabilities(estimator, task.x[150:], 4)[:, 2]) > 0.85


class Recorder(BaseEstimator):
    """Stands in for an estimator that would download its weights."""

    def __init__(self, **params):
        self.params = params

    def set_params(self, **params):
        self.params |= params
        return self


def test_other_pfns_get_the_papers_model_and_our_device(monkeypatch):
    monkeypatch.setenv("TABPFN_DISABLE_TELEMETRY", "")
    monkeypatch.delenv("TABPFN_DISABLE_TELEMETRY")
    for package, prefix in (("tabpfn", "TabPFN"), ("tabicl", "TabICL")):
        classes = {f"{prefix}Classifier": Recorder, f"{prefix}Regressor": Recorder}
        monkeypatch.setitem(sys.modules, package, SimpleNamespace(__spec__=object(), **classes))
    tabpfn, tabicl = method("tabpfn_official"), method("tabicl")
    for kind, weights, members in (("classification", "classifier", 4), ("regression", "regressor", 8)):
        given = tabpfn.build(house_task(kind), 0, 1)[-1].params
        assert (given["model_path"], given["n_estimators"]) == (f"tabpfn-v2-{weights}.ckpt", members)
        assert given["device"] == tabicl.build(house_task(kind), 0, 1)[-1].params["device"] == "cpu"
    assert os.environ["TABPFN_DISABLE_TELEMETRY"] == "1"
    many = replace(house_task("classification"), y=np.arange(120) % 11)
    assert (tabpfn.unsupported(many), tabicl.unsupported(many)) == ("more than 10 classes", None)
