"""Small synthetic tables, each aimed at a known weakness of kernel methods."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from pfnbench.priors.base import derive_seed
from pfnbench.tasks.task import Limits, Suite, Task

TEST_ROWS = 1000
Rng = np.random.Generator
# A case takes the number of training rows, and gives x and y for those and the test rows. Integer y is classes.
Case = Callable[[Rng, int], tuple[np.ndarray | pd.DataFrame, np.ndarray]]


def _friedman(rng: Rng, rows: int, noise: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    x = rng.random((rows + TEST_ROWS, 5))
    signal = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4]
    return x, signal + noise * rng.normal(size=len(x))


def rare_positives(rng: Rng, rows: int) -> tuple[np.ndarray, np.ndarray]:
    x = rng.normal(size=(rows + TEST_ROWS, 6))
    score = x[:, :3].sum(1) + rng.normal(size=len(x))
    return x, (score > np.quantile(score, 0.99)).astype(int)


def checkerboard(rng: Rng, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Four by four, beside eight columns of noise."""
    x = rng.random((rows + TEST_ROWS, 10))
    return x, (x[:, :2] * 4).astype(int).sum(1) % 2


def noise_free(rng: Rng, rows: int) -> tuple[np.ndarray, np.ndarray]:
    return _friedman(rng, rows, noise=0)


def many_levels(rng: Rng, rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    level, number = rng.integers(200, size=rows + TEST_ROWS), rng.normal(size=rows + TEST_ROWS)
    y = rng.normal(size=200)[level] + 0.3 * number + 0.3 * rng.normal(size=len(level))
    return pd.DataFrame({"level": pd.Categorical(level), "number": number}), y


def outlying_targets(rng: Rng, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """2% of the training targets are multiplied by up to 10."""
    x, y = _friedman(rng, rows)
    y[:rows] *= np.where(rng.random(rows) < 0.02, 10 * rng.random(rows), 1)
    return x, y


def skewed_target(rng: Rng, rows: int) -> tuple[np.ndarray, np.ndarray]:
    x, y = _friedman(rng, rows)
    return x, np.exp(y / 5)


def duplicate_rows(rng: Rng, rows: int) -> tuple[np.ndarray, np.ndarray]:
    x, y = _friedman(rng, rows)
    order = np.r_[np.arange(rows) // 2, rows : len(x)]
    return x[order], y[order]


def outlying_cells(rng: Rng, rows: int) -> tuple[np.ndarray, np.ndarray]:
    x, y = _friedman(rng, rows)
    return x * np.where(rng.random(x.shape) < 0.02, 1e4 * rng.random(x.shape), 1), y


def uninformative_columns(rng: Rng, rows: int) -> tuple[np.ndarray, np.ndarray]:
    x, y = _friedman(rng, rows)
    return np.c_[x, rng.random((len(x), 45))], y


def extrapolation(rng: Rng, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """A linear trend, tested up to half its range beyond the training rows."""
    x = rng.random((rows + TEST_ROWS, 3))
    x[rows:, 0] = 1 + x[rows:, 0] / 2
    return x, 3 * x[:, 0] + x[:, 1] + 0.1 * rng.normal(size=len(x))


def mixed_columns(rng: Rng, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The target depends on two directions that lie along no column."""
    x = rng.normal(size=(rows + TEST_ROWS, 15))
    first, second = (x @ np.linalg.qr(rng.normal(size=(15, 2)))[0]).T
    return x, np.sin(2 * first) + np.abs(second) + 0.1 * rng.normal(size=len(x))


CASES: dict[str, Case] = {
    case.__name__: case
    for case in (
        *(rare_positives, checkerboard, noise_free, many_levels, outlying_targets, skewed_target, duplicate_rows),
        *(outlying_cells, uninformative_columns, extrapolation, mixed_columns),
    )
} | {"five_rows": _friedman}


def suite(seed: int, splits: int, rows: int, only: list[str] | None) -> Suite:
    """Each fold is a fresh draw of its case."""
    Limits(only=only).check_names(list(CASES))
    tasks = []
    for name in only or CASES:
        size = 5 if name == "five_rows" else rows
        xs, ys = zip(
            *(CASES[name](np.random.default_rng(derive_seed(name, seed, fold)), size) for fold in range(splits)),
            strict=True,
        )
        x, y = pd.concat(map(pd.DataFrame, xs), ignore_index=True).rename(columns=str), np.concatenate(ys)
        x = x.astype(dict.fromkeys(pd.DataFrame(xs[0]).select_dtypes("category"), "category"))
        folds = [(block[:size], block[size:]) for block in np.arange(len(y)).reshape(splits, -1)]
        tasks.append(Task(name, "classification" if y.dtype.kind == "i" else "regression", x, y, folds))
    return Suite(tasks)
