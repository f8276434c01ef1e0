"""Random search with cross-validation on the training rows."""

import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import ParameterSampler
from sklearn.multioutput import MultiOutputRegressor
from sklearn.utils.validation import has_fit_parameter

from pfnbench.baselines.method import Method
from pfnbench.scoring.estimators import class_probabilities
from pfnbench.scoring.metrics import one_vs_rest_auc
from pfnbench.tasks import Task

INNER_FOLDS = 5


@dataclass(frozen=True)
class Trial:
    """`seconds` is the search's clock when the trial ended. A trial that raised scores minus infinity."""

    params: dict[str, Any]
    score: float
    seconds: float


def configured(method: Method, task: Task, seed: int, threads: int, params: dict[str, Any]) -> Any:
    estimator = method.build(task, seed, threads).set_params(**params)
    return MultiOutputRegressor(estimator) if task.y.ndim > 1 and not method.multi_output else estimator


def _candidates(space: dict[str, Any], seed: int) -> Iterator[dict[str, Any]]:
    """The library's default first. A space of lists alone runs out."""
    yield {}
    for params in ParameterSampler(space, 100_000, random_state=seed):
        yield {name: value.item() if isinstance(value, np.generic) else value for name, value in params.items()}


def _cross_validate(estimator: Any, task: Task, splits: list[tuple[np.ndarray, np.ndarray]]) -> tuple[float, dict]:
    """The mean AUC or negative RMSE, and what early stopping chose."""
    scores, learned = [], []
    # One model an output is judged by the mean over outputs, so that each can stop early.
    separate = isinstance(estimator, MultiOutputRegressor)
    for y, (fitted, held) in itertools.product(task.y.T if separate else [task.y], splits):
        model, x = clone(estimator.estimator if separate else estimator), task.x.iloc[held]
        extra = {"validation": (x, y[held])} if has_fit_parameter(model, "validation") else {}
        model.fit(task.x.iloc[fitted], y[fitted], **extra)
        learned.append(getattr(model, "learned_params_", {}))
        if task.classes:
            scores.append(one_vs_rest_auc(y[held], class_probabilities(model, x, task.classes)))
        else:
            scores.append(-np.sqrt(np.mean((model.predict(x) - y[held]) ** 2)))
    return float(np.nanmean(scores)), {name: round(np.mean([fold[name] for fold in learned])) for name in learned[0]}


def search(
    method: Method, task: Task, train: np.ndarray, seed: int, threads: int, count: int | None, skip: int = 0
) -> Iterator[Trial]:
    """Trials as they finish, from candidate `skip` on. The caller enforces a time budget, by ending the process."""
    started = time.perf_counter()
    splits = task.inner_folds(train, min(INNER_FOLDS, len(train)), seed)
    for params in itertools.islice(_candidates(method.space(task.kind), seed), skip, count):
        try:
            score, learned = _cross_validate(configured(method, task, seed, threads, params), task, splits)
        except Exception:
            score, learned = -np.inf, {}
        yield Trial(params | learned, score if np.isfinite(score) else -np.inf, time.perf_counter() - started)


def best_params(trials: list[Trial]) -> dict[str, Any]:
    """The earliest of the best; the default when none finished."""
    return max(trials, key=lambda trial: trial.score).params if trials else {}
