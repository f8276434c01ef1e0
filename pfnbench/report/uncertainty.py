"""Intervals and tests, over tables and seeds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

SIGNIFICANCE = 0.05
EXACT_UP_TO = 50


def bootstrap_interval(values: Sequence[float] | pd.Series) -> tuple[float, float]:
    """95%, resampling tables."""
    sample = pd.Series(values).dropna().to_numpy()
    if len(sample) < 2 or not np.isfinite(sample).all():
        return np.nan, np.nan
    result = stats.bootstrap((sample,), np.mean, n_resamples=2000, method="percentile", rng=np.random.default_rng(0))
    return result.confidence_interval.low, result.confidence_interval.high


def half_width(values: pd.Series) -> float:
    """Of Student's 95% interval. Seeds are too few to resample."""
    return stats.t.ppf(0.975, values.count() - 1) * values.sem() if values.count() > 1 else np.nan


def wilcoxon(first: pd.Series, second: pd.Series | float = 0.0) -> float:
    """Two-sided, on paired scores."""
    gaps = (first - second).dropna()
    if len(gaps) < 2:
        return np.nan
    gaps = gaps[gaps != 0].to_numpy()
    if len(gaps) > EXACT_UP_TO:
        return float(stats.wilcoxon(gaps).pvalue)
    # Normalised scores often tie, and SciPy's exact test then takes seconds. Each rank is positive with chance 1/2, so
    # the distribution of their sum is a convolution. Doubling makes the mean ranks of ties whole numbers.
    ranks, chances = (2 * stats.rankdata(np.abs(gaps))).astype(int), np.ones(1)
    for rank in ranks:
        chances = (np.pad(chances, (0, rank)) + np.pad(chances, (rank, 0))) / 2
    return min(1.0, 2 * float(chances[: min(ranks[gaps > 0].sum(), ranks[gaps < 0].sum()) + 1].sum()))


def holm(p: pd.Series) -> pd.Series:
    """Holm's correction: the i-th smallest of m p-values times m - i + 1, and never below the one before."""
    ordered = p.dropna().sort_values()
    return (ordered * np.arange(len(ordered), 0, -1)).cummax().clip(upper=1).reindex(p.index)


def critical_difference(entries: int, datasets: int) -> float:
    """Nemenyi's, at 5%: mean ranks closer than this are not told apart."""
    return stats.studentized_range.ppf(0.95, entries, np.inf) * np.sqrt(entries * (entries + 1) / (12 * datasets))


@dataclass(frozen=True)
class Estimate:
    """A mean, its 95% interval, and the two-sided p-value of its being zero."""

    mean: float
    low: float
    high: float
    p: float

    @property
    def half_width(self) -> float:
        return (self.high - self.low) / 2


def _variance_from_seeds(scores: np.ndarray) -> float:
    """What the seeds add to the variance of the mean of [tables, seeds], beyond what shows between the tables.

    By two-way analysis of variance, it is (mean square of the seeds - residual mean square) / (tables × seeds).
    """
    tables, seeds = scores.shape
    residuals = scores - scores.mean(0) - scores.mean(1, keepdims=True) + scores.mean()
    residual_square = (residuals**2).sum() / max(1, (tables - 1) * (seeds - 1))
    return max(0.0, (tables * scores.mean(0).var(ddof=1) - residual_square) / scores.size)


def estimate(scores: pd.DataFrame, minus: pd.DataFrame | None = None) -> Estimate:
    """The mean of tables × seeds; or its difference from another method's, paired by table.

    With one seed each, the interval resamples the tables and the test is Wilcoxon's. Otherwise both are Student's, on
    the sum of the variances from tables and from seeds: a lucky seed is lucky on every table, however many there are.
    """
    methods = [scores] if minus is None else [scores, minus]
    by_table = (scores.mean(axis=1) - (0 if minus is None else minus.mean(axis=1))).dropna()
    mean = by_table.mean()
    if not np.isfinite(mean):
        return Estimate(mean, np.nan, np.nan, np.nan)
    seeded = [method.loc[by_table.index].dropna(axis=1).to_numpy() for method in methods]
    sources = [(_variance_from_seeds(own), own.shape[1] - 1) for own in seeded if own.shape[1] > 1]
    if not sources:
        return Estimate(mean, *bootstrap_interval(by_table), wilcoxon(by_table))
    if len(by_table) > 1:
        sources.append((by_table.var() / len(by_table), len(by_table) - 1))
    variance = sum(part for part, _ in sources)
    if not variance:
        return Estimate(mean, mean, mean, float(mean == 0))
    # Welch and Satterthwaite's degrees of freedom.
    freedom = variance**2 / sum(part**2 / own for part, own in sources)
    reach = stats.t.ppf(0.975, freedom) * variance**0.5
    return Estimate(mean, mean - reach, mean + reach, 2 * stats.t.sf(abs(mean) / variance**0.5, freedom))
