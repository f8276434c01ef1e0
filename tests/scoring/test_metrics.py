from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, stats
from sklearn import metrics
from sklearn.dummy import DummyClassifier, DummyRegressor
from support import house_task

from pfnbench.scoring import LEVELS, METRICS, Predictions, blend, scores_of
from pfnbench.scoring.estimators import mean_baseline, predict
from pfnbench.scoring.parquet import read_predictions, write_predictions
from pfnbench.scoring.registry import Metrics

CELL = {"dataset": "t", "fold": 0, "method": "m", "budget_s": 0.0, "candidate_limit": 0}
CELL |= {"perturbation": "none", "level": 0, "repeat": 0}


def classified(classes, seed=0, rows=200):
    rng = np.random.default_rng(seed)
    probabilities = rng.dirichlet(np.ones(classes), rows)
    return Predictions(np.arange(rows), np.array([rng.choice(classes, p=row) for row in probabilities]), probabilities)


def regressed(y, distribution):
    y = np.reshape(y, (len(y), -1)).astype(float)
    quantiles = np.broadcast_to(distribution.ppf(LEVELS), (*y.shape, len(LEVELS)))
    mean = np.full(y.shape, distribution.mean())
    return Predictions(np.arange(len(y)), y, mean=mean, quantiles=quantiles, log_density=distribution.logpdf(y))


@pytest.mark.parametrize("classes", [2, 5])
def test_classification_metrics_agree_with_scikit_learn(classes):
    predictions = classified(classes)
    y, probabilities, scores = predictions.target, predictions.probabilities, scores_of(predictions)
    positive = probabilities[:, 1] if classes == 2 else probabilities
    assert scores["roc_auc"] == pytest.approx(metrics.roc_auc_score(y, positive, multi_class="ovr"))
    assert scores["brier"] == pytest.approx(metrics.brier_score_loss(y, positive))
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(y, probabilities.argmax(1)))
    assert scores["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(y, probabilities.argmax(1)))
    assert "rmse" not in scores


def test_auc_counts_ties_as_half_and_skips_absent_classes():
    predictions = classified(4)
    y, coarse = predictions.target.clip(1), predictions.probabilities.round(1)
    expected = np.mean([metrics.roc_auc_score(y == label, coarse[:, label]) for label in (1, 2, 3)])
    assert METRICS["roc_auc"](replace(predictions, target=y, probabilities=coarse)) == pytest.approx(expected)


def test_calibration_error_by_hand():
    # Four rows at 95% of which two are right, and one at 60% that is right.
    probabilities = np.array([[0.95, 0.05]] * 4 + [[0.4, 0.6]])
    predictions = Predictions(np.arange(5), np.array([0, 0, 1, 1, 1]), probabilities)
    assert METRICS["calibration_error"](predictions) == pytest.approx(0.8 * 0.45 + 0.2 * 0.4)
    assert METRICS["calibration_error(bins=1)"](predictions) == pytest.approx(0.88 - 0.6)


@pytest.mark.parametrize("distribution", [stats.norm(3, 2), stats.lognorm(1), stats.t(3), stats.uniform()])
def test_crps_agrees_with_its_definition(distribution):
    y = distribution.rvs(10, random_state=0)
    exact = [
        integrate.quad(lambda x: distribution.cdf(x) ** 2, -np.inf, value)[0]
        + integrate.quad(lambda x: distribution.sf(x) ** 2, value, np.inf)[0]
        for value in y
    ]
    assert METRICS["crps"](regressed(y, distribution)) == pytest.approx(np.mean(exact), rel=0.005)


def test_intervals_bias_and_point_predictions():
    predictions = regressed([-3, -1, 0.5, 1.5], stats.norm())
    assert METRICS["coverage"](predictions) == 0.75
    assert METRICS["coverage(level=0.5)"](predictions) == 0.25
    assert METRICS["interval_width(level=0.6827)"](predictions) == pytest.approx(2, rel=1e-4)
    assert METRICS["bias"](predictions) == pytest.approx(0.5 / np.std([-3, -1, 0.5, 1.5]))
    point = scores_of(replace(predictions, quantiles=None, log_density=None))
    assert (point["crps"], {"coverage", "nll"} & set(point)) == (1.5, set())


def test_constant_outputs_are_left_out_of_r2():
    y = np.c_[np.arange(5.0), np.ones(5), 1 + np.arange(5) % 2 * 2e-16]
    assert METRICS["r2"](Predictions(np.arange(5), y, mean=y + np.array([0, 1e-9, 1e-9]))) == 1
    assert "r2" not in scores_of(Predictions(np.arange(5), y[:, 1:], mean=y[:, 1:]))


def test_a_blend_is_the_mixture():
    first, second, y = stats.norm(0, 1), stats.norm(5, 0.3), np.array([0.0, 4.0])
    mixed = blend(regressed(y, first), regressed(y, second), 0.33)
    exact = [
        optimize.brentq(lambda x, level=level: 0.33 * first.cdf(x) + 0.67 * second.cdf(x) - level, -9, 9)
        for level in LEVELS
    ]
    np.testing.assert_allclose(mixed.quantiles[0, 0], exact, atol=1e-6)
    np.testing.assert_allclose(np.exp(mixed.log_density[:, 0]), 0.33 * first.pdf(y) + 0.67 * second.pdf(y))
    assert mixed.mean[0, 0] == pytest.approx(0.67 * 5)
    with pytest.raises(ValueError, match="same rows"):
        blend(classified(2), classified(2, seed=1))


def test_predictions_survive_parquet_and_a_folder_is_one_table(tmp_path):
    kept = {"a": classified(3, rows=7), "b": regressed(1e9 + np.arange(8).reshape(4, 2) / 1e3, stats.norm(1e9))}
    for name, predictions in kept.items():
        write_predictions(predictions, CELL | {"method": name}, tmp_path / f"{name}.parquet")
        np.testing.assert_equal(vars(read_predictions(tmp_path / f"{name}.parquet")), vars(predictions))
    table = pd.read_parquet(tmp_path)
    assert table.groupby("method")["row"].agg(list).to_dict() == {"a": list(range(7)), "b": [0, 0, 1, 1, 2, 2, 3, 3]}
    (tmp_path / "a.parquet").write_bytes((tmp_path / "a.parquet").read_bytes()[:500])
    with pytest.raises(ValueError, match=r"a\.parquet is damaged"):
        read_predictions(tmp_path / "a.parquet")


@pytest.mark.parametrize("dummy", [DummyClassifier(), DummyRegressor()])
def test_the_mean_baseline_is_scikit_learns_dummy(dummy):
    task = house_task("classification" if isinstance(dummy, DummyClassifier) else "regression")
    train, test = task.folds[1]
    theirs = scores_of(predict(dummy.fit(task.x.iloc[train], task.y[train]), task, test)[0])
    theirs.pop("crps", None)
    ours = scores_of(mean_baseline(task, 1))
    assert {name: ours[name] for name in theirs} == pytest.approx(theirs)


def test_a_metric_of_ones_own_has_settings():
    registry = Metrics()

    @registry.register("within", kind="regression", best="high")
    def within(predictions, margin=1.0):
        return (abs(predictions.mean - predictions.target) < margin).mean()

    predictions, wide = regressed([0.5, 2], stats.norm()), registry["within( margin = 3 )"]
    assert (registry["within"](predictions), wide(predictions)) == (0.5, 1)
    assert (wide.name, wide.label, registry["within(margin=1)"].name) == (
        "within(margin=3)",
        "within (margin=3)",
        "within",
    )
    mistakes = {"within(magrin=3)": "no setting", "within(3)": "Could not read", "within(margin='a')": "is a number"}
    for text, message in (mistakes | {"without": "Unknown metric"}).items():
        with pytest.raises(ValueError, match=message):
            registry[text]
