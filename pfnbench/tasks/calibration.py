"""A seeded sweep of regression problems, to find the tables on which means are biased or intervals do not cover."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from pfnbench.priors.base import derive_seed
from pfnbench.tasks.draws import fresh_draws
from pfnbench.tasks.task import Limits, Suite

Rng = np.random.Generator
TEST_ROWS = 400
# The share of a latent score's variance that is noise.
NOISE = {"none": 0.0, "light": 0.01, "usual": 0.25, "heavy": 0.8, "only": 1.0}


def _often_zero(share: float, rng: Rng, score: np.ndarray) -> np.ndarray:
    happens = 0.8 * score + 0.6 * rng.normal(size=len(score)) > ndtri(share)
    return happens * rng.gamma(2, 500 * np.exp(0.3 * score))


# Each turns a score of about unit variance into a target.
TARGETS: dict[str, Callable[[Rng, np.ndarray], np.ndarray]] = {
    "normal": lambda rng, score: score,
    "outliers": lambda rng, score: score + 0.3 * rng.standard_t(2.5, len(score)),
    "skewed": lambda rng, score: np.exp(0.8 * score),
    "heavy tail": lambda rng, score: np.exp(1.6 * score),
    "bounded": lambda rng, score: 1 / (1 + np.exp(-3 * score)),
    "two modes": lambda rng, score: score + 4 * (rng.random(len(score)) < 0.3),
    "counts": lambda rng, score: rng.poisson(np.exp(1.2 + 0.6 * score)),
    "rare counts": lambda rng, score: rng.poisson(np.exp(-2.5 + 0.8 * score)),
    "25% zeros": partial(_often_zero, 0.25),
    "70% zeros": partial(_often_zero, 0.7),
    "95% zeros": partial(_often_zero, 0.95),
}
WITH_POINT_MASS = ("counts", "rare counts", "25% zeros", "70% zeros", "95% zeros")
LEVELS: dict[str, tuple[Any, ...]] = {
    "target": tuple(TARGETS),
    "noise": tuple(NOISE),
    "rows": (5, 15, 50, 300, 2000),
    "columns": (1, 5, 40, 300),
    "gaps": ("none", "everywhere", "rare", "queries", "unseen category"),
    "copies": ("none", "exact", "with an id", "with a jitter"),
    "trend": (0, 1, 5),
}


@dataclass(frozen=True)
class Setting:
    """One problem. The signal lies in the first three columns. With a `trend`, the first acts linearly and the test
    rows lie up to so many of its ranges beyond the training rows."""

    target: str = "normal"
    noise: str = "usual"
    rows: int = 300
    columns: int = 5
    gaps: str = "none"
    copies: str = "none"
    trend: int = 0

    @property
    def name(self) -> str:
        changed = [field.name for field in fields(self) if getattr(self, field.name) != field.default]
        return ", ".join(f"{name} {getattr(self, name)}" for name in changed) or "plain"

    def draw(self, rng: Rng, test_rows: int) -> tuple[pd.DataFrame, np.ndarray]:
        """The training rows, then the test rows."""
        x = rng.uniform(-(3**0.5), 3**0.5, (self.rows + test_rows, self.columns))
        if self.gaps == "unseen category":
            x[:, 0] = rng.permutation(np.linspace(-1.5, 1.5, 8))[rng.integers(8, size=len(x))]
        if self.trend:
            x[self.rows :, 0] = 3**0.5 * (1 + 2 * self.trend * rng.random(test_rows))
        first, second, third = (x[:, place % self.columns] for place in range(3))
        signal = (first + np.sin(2 * second) + 0.5 * second * third) / 1.33
        noise = NOISE[self.noise]
        y = TARGETS[self.target](rng, (1 - noise) ** 0.5 * signal + noise**0.5 * rng.normal(size=len(x)))
        x, y = self._copied(rng, x, y.astype(float))
        return self._with_gaps(rng, x), y

    def _copied(self, rng: Rng, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.copies == "none":
            return x, y
        order = np.r_[np.arange(self.rows) // 2, self.rows : len(x)]
        x, y = x[order], y[order]
        if self.copies == "with an id":
            x = np.c_[x, rng.integers(10**9, size=len(x))]
        if self.copies == "with a jitter":
            x = x + 0.01 * rng.normal(size=x.shape)
        return x, y

    def _with_gaps(self, rng: Rng, x: np.ndarray) -> pd.DataFrame:
        frame, is_test = pd.DataFrame(x), np.arange(len(x)) >= self.rows
        if self.gaps == "everywhere":
            frame = frame.mask(rng.random(x.shape) < 0.2)
        if self.gaps == "rare":
            frame[0] = frame[0].mask(rng.random(len(x)) < np.where(is_test, 0.5, 0.02))
        if self.gaps == "queries":
            frame[0] = frame[0].mask(is_test)
        if self.gaps == "unseen category":
            frame[0] = pd.Categorical(np.where(is_test, "new", x[:, 0].round(1).astype(str)))
        return frame


def settings(mixed: int, seed: int) -> list[Setting]:
    """The plain problem, each level of each factor alone, and `mixed` random combinations of levels."""
    alone = [Setting(**{factor: level}) for factor, levels in LEVELS.items() for level in levels]
    rng, combined = np.random.default_rng(derive_seed("calibration", seed)), []
    # Two distinct rows, or the exponential of a far trend, would test nothing.
    mixable = LEVELS | {"rows": LEVELS["rows"][1:-1], "trend": (0,)}
    for _ in range(mixed):
        combined.append(Setting(**{factor: levels[rng.integers(len(levels))] for factor, levels in mixable.items()}))
    return list(dict.fromkeys([*alone, Setting(rows=100, columns=1000, noise="heavy"), *combined]))


def suite(seed: int, splits: int, mixed: int, rows_per_case: int, only: list[str] | None) -> Suite:
    """Each fold is a fresh draw. Coverage varies much between small draws, so a case has as many as give it about
    `rows_per_case` training rows, within 8 to 60."""
    named = {setting.name: setting for setting in settings(mixed, seed)}
    Limits(only=only).check_names(list(named))
    tasks = []
    for name in only or named:
        draws = min(60, max(8, rows_per_case // max(named[name].rows, named[name].columns)))
        tasks.append(fresh_draws(name, partial(named[name].draw, test_rows=TEST_ROWS), TEST_ROWS, draws, seed))
    return Suite(tasks)
