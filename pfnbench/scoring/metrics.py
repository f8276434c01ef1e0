"""The built-in metrics. Those of regression are means over the outputs."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn import metrics

from pfnbench.scoring.predictions import Predictions
from pfnbench.scoring.registry import METRICS, Metric

CRPS_NODES = 100


def one_vs_rest_auc(y: np.ndarray, probabilities: np.ndarray) -> float:
    """The mean over the classes present; NaN if there is only one.

    AUC = U / (members × others), with Mann and Whitney's U. One ranking serves all classes, where a call of
    scikit-learn's function for each would take longer than all the rest of storing a cell.
    """
    present, members = np.unique(y, return_counts=True)
    if len(present) < 2:
        return np.nan
    rank_sums = (rankdata(probabilities[:, present], axis=0) * (y[:, None] == present)).sum(0)
    return float(np.mean((rank_sums - members * (members + 1) / 2) / (members * (len(y) - members))))


@METRICS.register("roc_auc", kind="classification", label="AUC", best="high")
def roc_auc(predictions: Any) -> float:
    return one_vs_rest_auc(predictions.target, predictions.probabilities)


def _is_right(predictions: Any) -> np.ndarray:
    return predictions.probabilities.argmax(1) == predictions.target


@METRICS.register("accuracy", kind="classification", best="high")
def accuracy(predictions: Any) -> float:
    return _is_right(predictions).mean()


@METRICS.register("balanced_accuracy", kind="classification", label="balanced accuracy", best="high")
def balanced_accuracy(predictions: Any) -> float:
    """The mean recall of the classes present."""
    y = predictions.target
    return metrics.recall_score(y, predictions.probabilities.argmax(1), labels=np.unique(y), average="macro")


@METRICS.register("log_loss", kind="classification", label="log loss", best="low")
def log_loss(predictions: Any) -> float:
    classes = range(predictions.probabilities.shape[1])
    return metrics.log_loss(predictions.target, predictions.probabilities, labels=classes)


@METRICS.register("brier", kind="classification", label="Brier", best="low")
def brier(predictions: Any) -> float:
    """The squared error summed over the classes; halved for two classes, as in scikit-learn."""
    classes = predictions.probabilities.shape[1]
    squared = (predictions.probabilities - np.eye(classes)[predictions.target]) ** 2
    return squared.sum(1).mean() / (2 if classes == 2 else 1)


def confidence_bins(predictions: Any, bins: int) -> np.ndarray:
    """[3, bins]: the share of the rows in each bin, and that share times their mean confidence and their accuracy."""
    confidence = predictions.probabilities.max(1)
    place = np.clip(np.ceil(confidence * bins).astype(int) - 1, 0, bins - 1)
    sums = [np.bincount(place, weights, bins) for weights in (None, confidence, _is_right(predictions))]
    return np.array(sums) / len(confidence)


@METRICS.register("calibration_error", kind="classification", label="calibration error", best="low")
def calibration_error(predictions: Any, bins: int = 10) -> float:
    """Expected calibration error of the most probable class, in bins of equal width."""
    if not isinstance(bins, int) or bins < 1:
        raise ValueError(f"bins is a whole number, at least 1; got {bins}.")
    _, confidence, right = confidence_bins(predictions, bins)
    return np.abs(confidence - right).sum()


def _varying(predictions: Any) -> tuple[np.ndarray, np.ndarray]:
    """Target and mean of the outputs that vary by more than rounding. The others have no spread to divide by."""
    y = predictions.target
    varies = np.ptp(y, axis=0) > 16 * np.spacing(np.abs(y).max(0))
    return y[:, varies], predictions.mean[:, varies]


@METRICS.register("rmse", kind="regression", label="RMSE", best="low", has_units=True)
def rmse(predictions: Any) -> float:
    return mse(predictions) ** 0.5


@METRICS.register("r2", kind="regression", label="R²", best="high")
def r2(predictions: Any) -> float:
    y, mean = _varying(predictions)
    return metrics.r2_score(y, mean) if y.size else np.nan


@METRICS.register("mse", kind="regression", label="MSE", best="low", has_units=True)
def mse(predictions: Any) -> float:
    return metrics.mean_squared_error(predictions.target, predictions.mean)


@METRICS.register("mae", kind="regression", label="MAE", best="low", has_units=True)
def mae(predictions: Any) -> float:
    return metrics.mean_absolute_error(predictions.target, predictions.mean)


@METRICS.register("worst_mae", kind="regression", label="worst MAE", best="low", has_units=True)
def worst_mae(predictions: Any) -> float:
    """The MAE of the worst of several outputs."""
    errors = np.abs(predictions.target - predictions.mean).mean(0)
    return errors.max() if len(errors) > 1 else np.nan


@METRICS.register("bias", kind="regression", best=0.0)
def bias(predictions: Any) -> float:
    """The mean prediction minus the mean target, in standard deviations of the test rows' target."""
    y, mean = _varying(predictions)
    return ((mean - y).mean(0) / y.std(0)).mean() if y.size else np.nan


@METRICS.register("crps", kind="regression", label="CRPS", best="low", has_units=True)
def crps(predictions: Any) -> float:
    """CRPS = 2 ∫ pinball loss at level τ dτ, by the midpoint rule. For a point prediction it is the MAE."""
    if predictions.quantiles is None:
        return mae(predictions)
    total = 0.0
    # Ten levels at a time bound the memory.
    for levels in np.split((np.arange(CRPS_NODES) + 0.5) / CRPS_NODES, CRPS_NODES // 10):
        errors = predictions.target[..., None] - predictions.quantile(levels)
        total += (errors * (levels - (errors < 0))).sum(-1).mean()
    return 2 * total / CRPS_NODES


@METRICS.register("nll", kind="regression", label="NLL", best="low", needs="log_density")
def nll(predictions: Any) -> float:
    return -predictions.log_density.mean()


@METRICS.register("kl", kind="regression", label="KL", best="low", needs="kl")
def kl(predictions: Any) -> float:
    return predictions.kl.mean()


def _central_interval(predictions: Predictions, level: float) -> tuple[np.ndarray, np.ndarray]:
    if not 0 < level < 1:
        raise ValueError(f"An interval's level lies strictly between 0 and 1; got {level}.")
    return predictions.quantile((1 - level) / 2), predictions.quantile((1 + level) / 2)


@METRICS.register("coverage", kind="regression", label="{level:.0%} coverage", best="level", needs="quantiles")
def coverage(predictions: Any, level: float = 0.9) -> float:
    low, high = _central_interval(predictions, level)
    return np.mean((low <= predictions.target) & (predictions.target <= high))


@METRICS.register(
    "interval_width", kind="regression", label="{level:.0%} width", best="low", needs="quantiles", has_units=True
)
def interval_width(predictions: Any, level: float = 0.9) -> float:
    low, high = _central_interval(predictions, level)
    return (high - low).mean()


BUILT_IN = {name: METRICS[name] for name in METRICS.names()}


def scores_of(predictions: Predictions, chosen: Iterable[Metric] = BUILT_IN.values()) -> dict[str, float]:
    """The score by each metric that applies; by default, by each built-in one.

    Example:
        scores_of(predictions)["rmse"]
    """
    scores = {metric.name: metric(predictions) for metric in chosen}
    return {name: score for name, score in scores.items() if not np.isnan(score)}
