"""From a fitted estimator to its predictions."""

import inspect
import time
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.stats import norm

from pfnbench.scoring.predictions import LEVELS, Predictions

if TYPE_CHECKING:
    from pfnbench.tasks import Task


def class_probabilities(estimator: Any, x: Any, classes: int) -> np.ndarray:
    """One column for every class of the task, including those that the training rows lacked."""
    probabilities = np.zeros((len(x), classes))
    probabilities[:, estimator.classes_] = estimator.predict_proba(x)
    return probabilities / probabilities.sum(1, keepdims=True)


def _truth(task: "Task", test: np.ndarray) -> Predictions:
    rows = np.asarray(test) if task.source_rows is None else task.source_rows[test]
    target = task.y[test] if task.classes else task.y[test].reshape(len(test), -1)
    return Predictions(rows, target, class_names=task.class_names)


def _mean(estimator: Any, x: Any) -> np.ndarray:
    """A method with a density also gives its standard deviations, so that the time includes them."""
    if hasattr(estimator, "predict_log_density") and "return_std" in inspect.signature(estimator.predict).parameters:
        return estimator.predict(x, return_std=True)[0]
    return estimator.predict(x)


def _kl(estimator: Any, x: Any, mean: np.ndarray, std: np.ndarray) -> np.ndarray:
    # Imported here, since the workers of baselines otherwise do without torch.
    import torch

    from pfnbench.models.distributions import kl_from_normal

    def log_density(y: torch.Tensor) -> torch.Tensor:
        return torch.tensor(estimator.predict_log_density(x, y.numpy()))

    return kl_from_normal(torch.tensor(mean), torch.tensor(std), log_density).numpy()


def predict(estimator: Any, task: "Task", test: np.ndarray) -> tuple[Predictions, float]:
    """All that a fitted estimator says of the rows `test`, and the seconds that its probabilities or means took."""
    x, truth = task.x.iloc[test], _truth(task, test)
    started = time.perf_counter()
    point = class_probabilities(estimator, x, task.classes) if task.classes else _mean(estimator, x)
    seconds = time.perf_counter() - started
    if not np.isfinite(point).all():
        raise ValueError("some predictions are not finite")
    if task.classes:
        return replace(truth, probabilities=point), seconds
    parts = {"mean": point}
    if hasattr(estimator, "predict_log_density"):
        parts["log_density"] = estimator.predict_log_density(x, task.y[test])
        if task.posterior:
            parts["kl"] = _kl(estimator, x, *(moment[test] for moment in task.posterior))
    shaped: dict[str, Any] = {name: np.asarray(part, float).reshape(truth.target.shape) for name, part in parts.items()}
    if hasattr(estimator, "predict_quantiles"):
        quantiles = np.asarray(estimator.predict_quantiles(x, LEVELS.tolist()), float)
        shaped["quantiles"] = quantiles.reshape(*truth.target.shape, len(LEVELS))
    if any(np.isnan(part).any() for part in shaped.values()):
        raise ValueError("some predicted quantiles or densities are not numbers")
    return replace(truth, **shaped), seconds


def mean_baseline(task: "Task", fold: int) -> Predictions:
    """The training rows' class shares, or a normal with their mean and spread. A failed cell scores no better."""
    train, test = task.folds[fold]
    truth = _truth(task, test)
    if task.classes:
        shares = np.bincount(task.y[train], minlength=task.classes) / len(train)
        return replace(truth, probabilities=np.tile(shares, (len(test), 1)))
    y = task.y[train].reshape(len(train), -1)
    mean, std = np.tile(y.mean(0), (len(test), 1)), y.std(0).clip(min=1e-12)
    kl = None
    if task.posterior:
        exact_mean, exact_std = (moment[test, None] for moment in task.posterior)
        kl = np.log(std / exact_std) + (exact_std**2 + (exact_mean - mean) ** 2) / (2 * std**2) - 0.5
    quantiles = norm.ppf(LEVELS, mean[..., None], std[:, None])
    return replace(truth, mean=mean, quantiles=quantiles, log_density=norm.logpdf(truth.target, mean, std), kl=kl)
