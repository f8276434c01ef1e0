"""Small synthetic tables, each aimed at a known weakness of kernel methods."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pfnbench.tasks.calibration import Setting
from pfnbench.tasks.draws import fresh_draws
from pfnbench.tasks.task import Limits, Suite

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


def row_number(rng: Rng, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The training rows are sorted by class and numbered; the test rows' numbers go on, in no order."""
    x, y = _friedman(rng, rows)
    labels = np.digitize(y, [12, 17])
    order = np.r_[labels[:rows].argsort(kind="stable"), rows : len(x)]
    return np.c_[x[order], np.arange(len(x))], labels[order]


def tied_levels(rng: Rng, rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Four columns in which every category occurs twice. Only the first matters."""
    pairs = np.arange(rows) // 2
    levels = [np.r_[rng.permutation(pairs), rng.choice(pairs, TEST_ROWS)] for _ in range(4)]
    y = rng.normal(size=rows)[levels[0]] + 0.1 * rng.normal(size=rows + TEST_ROWS)
    return pd.DataFrame(dict(enumerate(map(pd.Categorical, levels)))), y


def far_cell(rng: Rng, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """One training cell is -999, and the test rows lie far out in that column, for real."""
    x = rng.random((rows + TEST_ROWS, 2))
    x[rows:, 0] = 2 + 3 * x[rows:, 0]
    y = 10 * x[:, 0] + x[:, 1] + 0.1 * rng.normal(size=len(x))
    x[0, 0] = -999
    return x, y


def odd_units(rng: Rng, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Columns from 1e-12 to 1e12 in size, with large offsets, beside a constant."""
    x, y = _friedman(rng, rows)
    return np.c_[(x + 1000) * np.logspace(-12, 12, 5), np.ones(len(x))], y + 1e9


def _swept(**settings: Any) -> Case:
    return lambda rng, rows: replace(Setting(rows=rows), **settings).draw(rng, TEST_ROWS)


CASES: dict[str, Case] = {
    case.__name__: case
    for case in (
        *(rare_positives, checkerboard, noise_free, many_levels, outlying_targets, skewed_target, duplicate_rows),
        *(outlying_cells, uninformative_columns, extrapolation, mixed_columns),
        *(row_number, tied_levels, far_cell, odd_units),
    )
} | {
    "five_rows": lambda rng, _: _friedman(rng, 5),
    "mostly_zero": _swept(target="95% zeros"),
    "rare_counts": _swept(target="rare counts"),
    "heavy_tail": _swept(target="heavy tail"),
    "wide": _swept(rows=100, columns=1000, noise="heavy"),
    "query_gaps": _swept(gaps="queries"),
    "unseen_category": _swept(gaps="unseen category"),
    "id_beside_copies": _swept(copies="with an id"),
    "far_trend": _swept(trend=5),
}


def _draw(name: str, rows: int, rng: Rng) -> tuple[np.ndarray | pd.DataFrame, np.ndarray]:
    return CASES[name](rng, rows)


def suite(seed: int, splits: int, rows: int, only: list[str] | None) -> Suite:
    """Each fold is a fresh draw of its case."""
    Limits(only=only).check_names(list(CASES))
    tasks = [fresh_draws(name, partial(_draw, name, rows), TEST_ROWS, splits, seed) for name in only or CASES]
    return Suite([replace(task, types_settled=False) for task in tasks])
