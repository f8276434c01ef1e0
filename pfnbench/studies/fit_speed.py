"""The time and memory of fitting and predicting, on synthetic tables of given sizes."""

import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.datasets import make_classification, make_friedman1
from threadpoolctl import threadpool_limits

from pfnbench.processes import Worker
from pfnbench.tasks import Task

REFERENCE = "catboost"


@dataclass(frozen=True)
class Size:
    """Zero classes means regression."""

    rows: int
    features: int
    classes: int

    def draw(self, queries: int) -> tuple[pd.DataFrame, np.ndarray]:
        """The training rows, then the queries."""
        rows = self.rows + queries
        if self.classes:
            informative = max(self.features // 2, (2 * self.classes).bit_length())
            x, y = make_classification(
                rows, self.features, n_informative=informative, n_classes=self.classes, random_state=0
            )
        else:
            x, y = make_friedman1(rows, self.features, noise=1, random_state=0)
        return pd.DataFrame(x).add_prefix("x"), y


def timed(function: Callable[..., Any], *arguments: Any) -> float:
    started = time.perf_counter()
    function(*arguments)
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - started


def peak_bytes() -> int:
    """The most memory that this process has held."""
    if sys.platform == "win32":
        import psutil

        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def time_fit(method: Any, size: Size, threads: int) -> dict[str, float]:
    """Predicts a tenth as many rows as it fits. The score is the accuracy, or R²."""
    x, y = size.draw(size.rows // 10)
    estimator = method.build(Task("speed", "classification" if size.classes else "regression", x, y, []), 0, threads)
    threadpool_limits(threads)
    torch.set_num_threads(threads)
    fit_s, started = timed(estimator.fit, x[: size.rows], y[: size.rows]), time.perf_counter()
    predicted, truth = np.ravel(estimator.predict(x[size.rows :])), y[size.rows :]
    return {
        "fit s": fit_s,
        "predict s": time.perf_counter() - started,
        "one more query s": timed(estimator.predict, x[-1:]),
        "score": np.mean(predicted == truth) if size.classes else 1 - np.mean((predicted - truth) ** 2) / truth.var(),
    }


def measure_fit(method: Any, size: Size, threads: int, repeats: int) -> dict[str, float]:
    """Medians. It runs in a fresh process, so that the peak memory is this table's."""
    medians = pd.DataFrame([time_fit(method, size, threads) for _ in range(repeats)]).median()
    return {str(name): value for name, value in medians.items()} | {"peak GB": peak_bytes() / 1e9}


def size_table(sizes: Sequence[tuple[Size, Mapping[str, Any], int]], threads: int) -> pd.DataFrame:
    """Each size comes with its methods by name, and its number of repeats."""
    rows, worker = [], Worker()
    for size, methods, repeats in sizes:
        measured = {}
        for name, method in methods.items():
            measured[name] = worker.call(measure_fit, method, size, threads, repeats, seconds=7200)
            worker.stop()
        seconds = {name: own["fit s"] + own["predict s"] for name, own in measured.items()}
        for name, own in measured.items():
            speed_up = seconds.get(REFERENCE, np.nan) / seconds[name]
            rows.append(asdict(size) | {"method": name, "repeats": repeats} | own | {"speed-up": speed_up})
    return pd.DataFrame(rows)
