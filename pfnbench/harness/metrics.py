"""Fit, predict and score one cell. This runs in a worker process."""

import time
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from sklearn import metrics
from threadpoolctl import threadpool_limits

from pfnbench.baselines.normal import NormalRegressor
from pfnbench.baselines.scoring import class_probabilities, one_vs_rest_auc
from pfnbench.baselines.tuner import Trial, configured, search
from pfnbench.estimators import PFNRegressor
from pfnbench.harness.plan import Job
from pfnbench.models.distributions import kl_from_normal
from pfnbench.tasks import Task


def prepare_process(job: Job) -> None:
    """Imports the method's library, and holds every thread pool to the job's number."""
    warnings.simplefilter("ignore")
    job.method.build(job.task, job.seed, job.threads)
    threadpool_limits(job.threads)
    torch.set_num_threads(job.threads)


def tune(job: Job) -> Iterator[Trial]:
    return search(job.method, job.task, job.task.folds[job.fold][0], job.seed, job.threads, job.candidates or None)


def classification_scores(y: np.ndarray, probabilities: np.ndarray) -> dict[str, float]:
    return {
        "roc_auc": one_vs_rest_auc(y, probabilities),
        "accuracy": metrics.accuracy_score(y, probabilities.argmax(1)),
        "log_loss": metrics.log_loss(y, probabilities, labels=range(probabilities.shape[1])),
    }


def regression_scores(y: np.ndarray, mean: np.ndarray) -> dict[str, float]:
    """Means over outputs; `worst_mae` is the worst output's."""
    errors, squared = (
        metrics.mean_absolute_error(y, mean, multioutput="raw_values"),
        metrics.mean_squared_error(y, mean),
    )
    scores = {"r2": metrics.r2_score(y, mean), "rmse": squared**0.5, "mse": squared, "mae": errors.mean()}
    return scores | ({"worst_mae": errors.max()} if y.ndim > 1 else {})


def density_scores(estimator: Any, task: Task, test: np.ndarray) -> dict[str, float]:
    x, y, scores = task.x.iloc[test], task.y[test], {}
    if hasattr(estimator, "predict_quantiles"):
        bounds = estimator.predict_quantiles(x, [0.05, 0.95])
        scores["coverage"] = np.mean((bounds[..., 0] <= y) & (y <= bounds[..., 1]))
    if hasattr(estimator, "predict_log_density"):
        scores["nll"] = -estimator.predict_log_density(x, y).mean()
        if task.posterior:
            mean, std = (torch.tensor(part[test]) for part in task.posterior)
            scores["kl"] = kl_from_normal(
                mean, std, lambda at: torch.tensor(estimator.predict_log_density(x, at.numpy()))
            ).mean()
    return scores


def _means(estimator: Any, x: Any) -> np.ndarray:
    """Standard deviations are asked for wherever they are on offer, so that the time includes them."""
    if isinstance(estimator, PFNRegressor | NormalRegressor):
        return estimator.predict(x, return_std=True)[0]
    return estimator.predict(x)


def fit_and_score(job: Job, params: dict[str, Any]) -> dict[str, float]:
    task = job.task
    train, test = task.folds[job.fold]
    estimator, x = configured(job.method, task, job.seed, job.threads, params), task.x.iloc[test]
    started = time.perf_counter()
    estimator.fit(task.x.iloc[train], task.y[train])
    fitted = time.perf_counter()
    prediction = class_probabilities(estimator, x, task.classes) if task.classes else _means(estimator, x)
    times = {"fit_s": fitted - started, "predict_s": time.perf_counter() - fitted}
    if task.classes:
        scores = classification_scores(task.y[test], prediction)
    else:
        scores = regression_scores(task.y[test], prediction) | density_scores(estimator, task, test)
    return {name: float(value) for name, value in (scores | times).items()}
