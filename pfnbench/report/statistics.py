"""From cells to comparisons: who is compared on what, normalised scores, ranks, intervals and tests."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

# Each metric's label, and its sign as a score.
METRICS = {
    "roc_auc": ("AUC", 1),
    "accuracy": ("accuracy", 1),
    "log_loss": ("log loss", -1),
    "rmse": ("RMSE", -1),
    "r2": ("R²", 1),
    "mae": ("MAE", -1),
    "nll": ("NLL", -1),
    "kl": ("KL", -1),
}
HEADLINE = {"classification": "roc_auc", "regression": "rmse"}
SECOND = {"classification": "accuracy", "regression": "r2"}
OUTSIDE_POOL = ("mean",)


def with_entries(scores: pd.DataFrame) -> pd.DataFrame:
    """Adds `entry`, a method at one budget, which is what gets compared; `failed`; and `seconds` in all."""
    tuned = np.where(scores["budget_s"] > 0, scores["budget_s"].map(" ({:g} s)".format), "")
    tuned = np.where(scores["candidate_limit"] > 0, scores["candidate_limit"].map(" ({:g} candidates)".format), tuned)
    scores = scores.reindex(columns=scores.columns.union([*METRICS, "tune_s", "candidates", "coverage"], sort=False))
    return scores.assign(
        entry=scores["method"] + tuned,
        failed=(scores["status"] != "ok") & ~scores["status"].str.startswith("unsupported"),
        seconds=scores["fit_s"] + scores["predict_s"] + scores["tune_s"].fillna(0),
    )


def common_cells(cells: pd.DataFrame) -> pd.DataFrame:
    """The folds that every entry attempted. An entry that supports none of them is left out instead."""
    attempted = cells[~cells["status"].str.startswith("unsupported")]
    return attempted[
        attempted.groupby(["dataset", "fold"])["entry"].transform("nunique") == attempted["entry"].nunique()
    ]


def pooled(cells: pd.DataFrame, pool: Collection[str] = ()) -> pd.DataFrame:
    """`pool` names methods or entries. By default it is all but the reference methods, if any other ran."""
    if pool:
        return cells[cells["method"].isin(pool) | cells["entry"].isin(pool)]
    inside = cells[~cells["method"].isin(OUTSIDE_POOL)]
    return inside if len(inside) else cells


def per_dataset(cells: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Datasets × entries: the mean over folds, signed so that higher is better.

    A failed fold takes that fold's worst score. An entry that failed on every fold is minus infinity.
    """
    values = cells[metric] * METRICS[metric][1]
    worst = values.groupby([cells["dataset"], cells["fold"]]).transform("min")
    keys = [cells["dataset"], cells["entry"]]
    table = values.mask(cells["failed"], worst).groupby(keys).mean().unstack()
    table = table.mask(cells["failed"].groupby(keys).all().unstack(fill_value=False), -np.inf)
    return table[np.isfinite(table).any(axis=1)]


def normalise(table: pd.DataFrame) -> pd.DataFrame:
    """Each row from 0, the worst, to 1, the best. Entries that all tie get 1; an entry that failed gets 0."""
    finite = table.where(np.isfinite(table))
    low, span = finite.min(axis=1), finite.max(axis=1) - finite.min(axis=1)
    scaled = finite.sub(low, axis=0).div(span.where(span > 0), axis=0)
    return scaled.mask(finite.notna() & scaled.isna(), 1.0).mask(table == -np.inf, 0.0)


def bootstrap_interval(values: Sequence[float] | pd.Series) -> tuple[float, float]:
    """95%, resampling datasets."""
    sample = pd.Series(values).dropna().to_numpy()
    if len(sample) < 2:
        return np.nan, np.nan
    result = stats.bootstrap((sample,), np.mean, n_resamples=2000, method="percentile", rng=np.random.default_rng(0))
    return result.confidence_interval.low, result.confidence_interval.high


def half_width(values: pd.Series) -> float:
    """Of Student's 95% interval. Seeds are too few to resample."""
    return stats.t.ppf(0.975, values.count() - 1) * values.sem() if values.count() > 1 else np.nan


def wilcoxon(first: pd.Series, second: pd.Series) -> float:
    """Two-sided, on paired scores."""
    gaps = (first - second).dropna()
    return float(stats.wilcoxon(gaps).pvalue) if gaps.any() else np.nan


def critical_difference(entries: int, datasets: int) -> float:
    """Nemenyi's, at 5%: mean ranks closer than this are not told apart."""
    return stats.studentized_range.ppf(0.95, entries, np.inf) * np.sqrt(entries * (entries + 1) / (12 * datasets))


@dataclass(frozen=True)
class Comparison:
    """One pool on one kind of task. Columns of `raw` and `normalised` run from the best entry to the worst."""

    kind: str
    cells: pd.DataFrame
    raw: pd.DataFrame
    normalised: pd.DataFrame

    @classmethod
    def of(cls, cells: pd.DataFrame, kind: str, pool: Collection[str] = ()) -> "Comparison | None":
        cells = common_cells(pooled(cells[(cells["kind"] == kind) & (cells["perturbation"] == "none")], pool))
        if cells.empty or (raw := per_dataset(cells, HEADLINE[kind])).empty:
            return None
        order = normalise(raw).mean().sort_values(ascending=False, kind="stable").index
        return cls(kind, cells, raw[order], normalise(raw)[order])

    @property
    def ranks(self) -> pd.DataFrame:
        return self.raw.rank(axis=1, ascending=False)

    @property
    def seconds(self) -> pd.Series:
        """Each entry's median over tables, to tune, fit and predict."""
        return self.cells.groupby(["entry", "dataset"])["seconds"].mean().groupby("entry").median()

    def summary(self) -> pd.DataFrame:
        scores, ranks, entries = self.normalised, self.ranks.mean(), self.raw.shape[1]
        low, high = zip(*(bootstrap_interval(scores[entry]) for entry in scores), strict=True)
        second = SECOND[self.kind]
        table = pd.DataFrame(
            {f"norm. {METRICS[HEADLINE[self.kind]][0]}": scores.mean(), "95% low": low, "95% high": high}
        )
        table[f"norm. {METRICS[second][0]}"] = normalise(per_dataset(self.cells, second)).mean()
        table["rank"] = ranks
        table["win rate"] = (entries - ranks) / (entries - 1) if entries > 1 else np.nan
        table["p vs first"] = [wilcoxon(scores[entry], scores.iloc[:, 0]) for entry in scores]
        return table.rename_axis("method")


def raw_means(cells: pd.DataFrame) -> pd.DataFrame:
    """Means over folds and then datasets, of the cells that finished; times are medians over datasets."""
    labels = {name: label for name, (label, _) in METRICS.items()} | {"coverage": "90% coverage"}
    by_dataset = (
        cells.groupby(["entry", "dataset"])[[*labels, "fit_s", "predict_s", "candidates"]].mean().groupby("entry")
    )
    table = by_dataset[list(labels)].mean().rename(columns=labels)
    if cells["dataset"].nunique() > 1 and cells["kl"].isna().all():
        table = table.drop(columns=["RMSE", "MAE"])  # in each table's own units
    table[["fit s", "predict s"]] = by_dataset[["fit_s", "predict_s"]].median()
    table["candidates"] = by_dataset["candidates"].median().where(cells.groupby("entry")["tune_s"].max() > 0)
    return table.dropna(axis=1, how="all").rename_axis("method")
