"""The score of a failed cell: no better than the worst of the pool on its fold, nor than the mean baseline."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from pfnbench.harness.store import FLOOR
from pfnbench.scoring import Metric
from pfnbench.scoring.registry import merit

MEAN_BASELINE = "mean"
SPLIT = ["dataset", "fold", "repeat", "perturbation", "level"]


def _worse(first: pd.Series, second: pd.Series, metric: Metric) -> pd.Series:
    return first.mask(first.isna() | (merit(second, metric.best) < merit(first, metric.best)), second)


def _uninformed_scores(cells: pd.DataFrame) -> dict[str, pd.Series | float]:
    """Stand-ins for the mean baseline, for scores that were stored without it: a coin, or the test rows' mean."""
    classes = cells["classes"].where(cells["classes"] > 0)
    # R² = 1 - MSE / variance, so any finished cell tells the variance of its fold's target.
    variances = (cells["rmse"] ** 2 / (1 - cells["r2"])).replace(np.inf, np.nan)
    variance = variances.groupby([cells["suite"], cells["dataset"], cells["fold"]]).transform("median")
    return {
        **{"roc_auc": 0.5, "accuracy": 1 / classes, "log_loss": np.log(classes)},
        **{"r2": 0.0, "rmse": variance**0.5, "mse": variance},
    }


def with_floors(cells: pd.DataFrame, metrics: Iterable[Metric]) -> pd.DataFrame:
    """Gives each failed cell the mean baseline's scores on its fold, whether or not that baseline ran."""
    if not cells["failed"].any():
        return cells
    uninformed, floors = _uninformed_scores(cells), {}
    splits = cells.groupby(["suite", *SPLIT], sort=False).ngroup()
    for metric in metrics:
        stored = cells.get(FLOOR + metric.name, pd.Series(np.nan, cells.index))
        ran = cells[metric.name].where(cells["method"] == MEAN_BASELINE).groupby(splits).transform("first")
        floor = _worse(stored, ran, metric).fillna(uninformed.get(metric.name, np.nan))
        floors[FLOOR + metric.name] = floor.where(cells["failed"] & (cells["kind"] == metric.kind))
    return cells.assign(**floors)


def filled(cells: pd.DataFrame, metric: Metric) -> pd.Series:
    """Each cell's value of the metric, with failed cells scored by the rule. `cells` are the pool.

    A failed cell stays without a value where finishing would have given it none: on a fold that the metric cannot
    score, or for a method that lacks what the metric needs.
    """
    failed = cells["failed"]
    values = cells[metric.name].astype(float).mask(failed)
    if not failed.any():
        return values
    splits = cells.groupby(SPLIT, sort=False).ngroup()
    worst_first = np.argsort(merit(values, metric.best).to_numpy())
    worst = splits.map(values.iloc[worst_first].groupby(splits.to_numpy()[worst_first]).first())
    finished = cells["status"] == "ok"
    for group in (splits, cells["entry"]):
        failed = failed & (values.notna().groupby(group).transform("any") | ~finished.groupby(group).transform("any"))
    values = values.mask(failed, _worse(worst, cells.get(FLOOR + metric.name, worst), metric))
    # Failing under a perturbation must not look like a gain, even for a method that is worse than the mean baseline.
    own_fold = cells.groupby(["method", "budget_s", "candidate_limit", "dataset", "fold"], sort=False).ngroup()
    clean = values.where(cells["perturbation"] == "none").groupby(own_fold).transform("first")
    return values.mask(failed, _worse(values, clean, metric))
