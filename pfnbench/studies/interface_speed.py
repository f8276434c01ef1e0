"""The time of each way in which a user calls the default model, other than `fit`."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from pfnbench.estimators import PFNRegressor
from pfnbench.studies.fit_speed import Size, timed

CLONE = Path(__file__).parents[2]
FEATURES = 20
QUANTILES = (0.05, 0.5, 0.95)
CAPTION = (
    f"Median seconds, for a regression on {FEATURES} features. A command's time includes starting Python. "
    "A pickle holds no solve, so its first prediction repeats the fit."
)
# A call's name, its training rows and queries, and a function that makes it.
Call = tuple[str, int | None, int | None, Callable[[], Any]]


def _commands(rows: list[int], threads: int, folder: Path) -> Iterator[Call]:
    environment = os.environ | dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(threads))

    def python(*arguments: str) -> Callable[[], Any]:
        command = [sys.executable, *arguments]
        return partial(subprocess.run, command, check=True, capture_output=True, cwd=folder, env=environment)

    yield "import pfnbench", None, None, python("-c", "import pfnbench")
    yield "from pfnbench import PFNRegressor", None, None, python("-c", "from pfnbench import PFNRegressor")
    for count in rows:
        x, y = Size(count, FEATURES, 0).draw(count // 10)
        x.assign(y=y)[:count].to_csv(folder / "train.csv", index=False)
        x[count:].to_csv(folder / "test.csv", index=False)
        predict = python("-m", "pfnbench", "predict", "train.csv", "test.csv", "--target", "y")
        yield "pfnbench predict", count, count // 10, predict


def _demo(folder: Path) -> Iterator[Call]:
    """Each run starts in an empty folder, or it would find its work done."""

    def demo() -> None:
        command = ["make", "--old-file=install", "demo", f"DEMO={tempfile.mkdtemp(dir=folder.resolve())}"]
        subprocess.run(command, check=True, capture_output=True, cwd=CLONE)

    if (CLONE / "Makefile").exists() and (CLONE / ".venv").exists():
        yield "make demo", None, None, demo


def _methods(rows: int, queries: int) -> Iterator[Call]:
    x, y = Size(rows, FEATURES, 0).draw(queries)
    regressor, new = PFNRegressor().fit(x[:rows], y[:rows]), x[rows:]
    stored, few = pickle.dumps(regressor), new[: max(1, queries // 10)]
    yield "predict", rows, queries, partial(regressor.predict, new)
    yield "predict_quantiles, three levels", rows, len(few), partial(regressor.predict_quantiles, few, QUANTILES)
    yield "a pickle's first prediction", rows, 1, lambda: pickle.loads(stored).predict(new[:1])


def interface_table(
    file_rows: list[int], fitted: list[tuple[int, int]], demo: bool, threads: int, repeats: int, folder: Path
) -> pd.DataFrame:
    """`fitted` has the training rows and the queries of each estimator that is timed. `demo` needs a clone."""
    groups = [_commands(file_rows, threads, folder), *(_methods(*size) for size in fitted), *[_demo(folder)] * demo]
    with threadpool_limits(threads):
        measured = [
            {"call": name, "rows": rows, "queries": queries, "seconds": median(timed(call) for _ in range(repeats))}
            for group in groups
            for name, rows, queries, call in group
        ]
    return pd.DataFrame(measured).astype({"rows": "Int64", "queries": "Int64"})
