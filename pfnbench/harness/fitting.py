"""What a worker process does: fit and predict, or search. It imports only what its method does."""

import pickle
import sys
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from threadpoolctl import threadpool_limits

from pfnbench.baselines import Method
from pfnbench.baselines.tuner import Trial, configured, search
from pfnbench.scoring.estimators import predict
from pfnbench.tasks import Task

# A network takes longer to unpickle than a small table takes to fit.
_unpickled = lru_cache(maxsize=32)(pickle.loads)


@dataclass(frozen=True)
class Request:
    """One method on one fold of a task, which has already been perturbed."""

    pickled_method: bytes
    task: Task
    fold: int
    seed: int
    threads: int


@lru_cache(maxsize=1)
def _limit_threads(threads: int, imported: int) -> None:
    """Looking for thread pools is slow, so it is repeated only when the number of `imported` modules has changed."""
    threadpool_limits(threads)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(threads)


def _ready(request: Request) -> Method:
    """Imports the method's library, and holds every thread pool to the number asked for."""
    warnings.simplefilter("ignore")
    method = _unpickled(request.pickled_method)
    method.build(request.task, request.seed, request.threads)
    _limit_threads(request.threads, len(sys.modules))
    return method


def start(request: Request) -> None:
    _ready(request).start(request.task)


def tune(request: Request, count: int | None, skip: int) -> Iterator[Trial | None]:
    """None when the clock should start, and then each trial."""
    method, task = _ready(request), request.task
    yield None
    yield from search(method, task, task.folds[request.fold][0], request.seed, request.threads, count, skip)


def fit_and_predict(request: Request, params: dict[str, Any]) -> Iterator[dict[str, Any] | None]:
    """None when the clock should start, and then the predictions with their times."""
    method, task = _ready(request), request.task
    yield None
    train, test = task.folds[request.fold]
    estimator = configured(method, task, request.seed, request.threads, params)
    started = time.perf_counter()
    estimator.fit(task.x.iloc[train], task.y[train])
    fit_s = time.perf_counter() - started
    predictions, predict_s = predict(estimator, task, test)
    # Quantiles and densities, which not every method has, stay out of the times that reports compare.
    distribution_s = time.perf_counter() - started - fit_s - predict_s
    yield {"fit_s": fit_s, "predict_s": predict_s, "distribution_s": distribution_s, "predictions": predictions}
