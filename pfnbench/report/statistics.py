"""From cells to comparisons: who is compared on what, and with which scores."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from pfnbench.report.failures import MEAN_BASELINE, filled
from pfnbench.report.uncertainty import Estimate, estimate
from pfnbench.scoring import BUILT_IN, Metric
from pfnbench.scoring.registry import merit

HEADLINE = {"classification": "roc_auc", "regression": "rmse"}
SECOND = {"classification": "accuracy", "regression": "r2"}
# scores.csv keeps ten digits, so means that are equal can differ by this share.
ROUNDING = 2e-9


@dataclass(frozen=True)
class View:
    """How a report looks at its cells. `pool` and `reference` name entries, and `labels` renames metrics."""

    pool: Collection[str] = ()
    metrics: Sequence[Metric] = ()
    reference: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)

    def metric(self, name: str) -> Metric:
        metric = (BUILT_IN | {metric.name: metric for metric in self.metrics})[name]
        return replace(metric, label=self.labels.get(name, metric.label))

    def chosen(self, kind: str, otherwise: Sequence[str] = ()) -> list[Metric]:
        return [self.metric(name) for name in [one.name for one in self.metrics if one.kind == kind] or otherwise]

    def ranking(self, kind: str) -> list[Metric]:
        """The metrics of the main table. The first one ranks."""
        return self.chosen(kind, [HEADLINE[kind], SECOND[kind]])

    def every_metric(self, kind: str) -> list[Metric]:
        names = dict.fromkeys(metric.name for metric in (*self.metrics, *BUILT_IN.values()) if metric.kind == kind)
        return [self.metric(name) for name in names]


DEFAULT_VIEW = View()


def pooled(cells: pd.DataFrame, view: View = DEFAULT_VIEW) -> pd.DataFrame:
    """By default the pool is all but the mean baseline, if any other method ran. The reference is always in it."""
    inside = cells["entry"].isin(view.pool) if view.pool else cells["method"] != MEAN_BASELINE
    return cells[inside | (cells["entry"] == view.reference)] if inside.any() or view.pool else cells


def common_cells(cells: pd.DataFrame, metric: Metric) -> pd.DataFrame:
    """The folds on which every run has a score or a failure, at every level. A run with none is left out instead."""
    scored = cells[metric.name].notna()
    finished = (cells["status"] == "ok").groupby(cells["run"]).transform("any")
    cells = cells[(scored | cells["failed"]) & (scored.groupby(cells["run"]).transform("any") | ~finished)]
    members = cells.groupby(["run", "perturbation", "level", "repeat"]).ngroup()
    return cells[members.groupby([cells["dataset"], cells["fold"]]).transform("nunique") == members.nunique()]


def without_rounding(table: pd.DataFrame) -> pd.DataFrame:
    """Within each row, values that differ only by rounding become equal."""
    order = np.argsort(table.to_numpy(float), axis=1)
    values = np.take_along_axis(table.to_numpy(float), order, 1)
    for place in range(1, values.shape[1]):
        tied = np.isclose(values[:, place], values[:, place - 1], rtol=ROUNDING, atol=0)
        values[tied, place] = values[tied, place - 1]
    return pd.DataFrame(np.take_along_axis(values, np.argsort(order, axis=1), 1), table.index, table.columns)


def by_seed(cells: pd.DataFrame, values: pd.Series) -> pd.DataFrame:
    """Tables × (entry, seed): means over folds and repeats.

    Repeats are drawn anew for each table, so their noise shows between tables. On a lone table it cannot, and they
    stand in for the seeds of an entry that has only one.
    """
    seeds = cells.get("seed", pd.Series(0, cells.index)).fillna(0)
    if cells["dataset"].nunique() == 1:
        seeds = seeds.where(seeds.groupby(cells["entry"]).transform("nunique") > 1, cells["repeat"])
    return values.groupby([cells["dataset"], cells["entry"], seeds]).mean().dropna().unstack([1, 2]).sort_index(axis=1)


def over_seeds(table: pd.DataFrame) -> pd.DataFrame:
    return table.T.groupby(level=0).mean().T


def per_dataset(cells: pd.DataFrame, metric: Metric | str) -> pd.DataFrame:
    """Tables × entries: the mean over folds and seeds, turned so that higher is better.

    Failed folds are scored by the rule of `failures`. An entry that failed on every fold is minus infinity.
    """
    metric = BUILT_IN[metric] if isinstance(metric, str) else metric
    values = merit(filled(cells, metric), metric.best)
    if values.isna().all():
        return pd.DataFrame(columns=cells["entry"].unique(), dtype=float)
    table = over_seeds(by_seed(cells, values))
    lost = cells["failed"].groupby([cells["dataset"], cells["entry"]]).all().unstack(fill_value=False)
    table = table.mask(lost.reindex_like(table) & table.notna(), -np.inf)
    return without_rounding(table[np.isfinite(table).any(axis=1)])


def normalise(table: pd.DataFrame) -> pd.DataFrame:
    """Each row from 0, the worst, to 1, the best. Entries that all tie get 1; an entry that failed gets 0."""
    finite = table.where(np.isfinite(table))
    low, span = finite.min(axis=1), finite.max(axis=1) - finite.min(axis=1)
    scaled = finite.sub(low, axis=0).div(span.where(span > 0), axis=0)
    return scaled.mask(finite.notna() & scaled.isna(), 1.0).mask(table == -np.inf, 0.0)


@dataclass(frozen=True)
class Comparison:
    """One pool on one metric. `raw` is `per_dataset`; its columns and `normalised`'s run from best to worst."""

    metric: Metric
    view: View
    cells: pd.DataFrame
    raw: pd.DataFrame
    normalised: pd.DataFrame

    @classmethod
    def of(cls, cells: pd.DataFrame, metric: Metric, view: View = DEFAULT_VIEW) -> "Comparison | None":
        """`cells` are already the pool, under one perturbation or none."""
        cells = common_cells(cells[cells["kind"] == metric.kind], metric)
        if cells.empty or (raw := per_dataset(cells, metric)).empty:
            return None
        scores = normalise(raw)
        # Rank settles equal scores, so that an entry that always failed comes after the worst that finished.
        standing = pd.DataFrame({"score": scores.mean().round(9), "rank": raw.rank(axis=1).mean()})
        order = standing.sort_values(["score", "rank"], ascending=False, kind="stable").index
        return cls(metric, view, cells[cells["dataset"].isin(raw.index)], raw[order], scores[order])

    @property
    def kind(self) -> str:
        return self.metric.kind

    @property
    def ranks(self) -> pd.DataFrame:
        return self.raw.rank(axis=1, ascending=False)

    @property
    def seconds(self) -> pd.Series:
        """Each entry's median over tables, to tune, fit and predict."""
        return self.cells.groupby(["entry", "dataset"])["seconds"].mean().groupby("entry").median()

    @cached_property
    def merits(self) -> pd.Series:
        """Each cell's score, where higher is better."""
        return merit(filled(self.cells, self.metric), self.metric.best)

    @cached_property
    def seeds(self) -> pd.DataFrame:
        """Tables × (entry, seed), where higher is better."""
        return by_seed(self.cells, self.merits)

    def rescaled(self, parts: pd.DataFrame) -> pd.DataFrame:
        """Tables × (entry, part of it), on the scale of `normalised`. A single seed can lie beyond 0 or 1."""
        finite = self.raw.where(np.isfinite(self.raw))
        span, entries = finite.max(axis=1) - finite.min(axis=1), parts.columns.get_level_values(0)
        offsets = (parts - over_seeds(parts)[entries].to_numpy()).div(span.where(span > 0), axis=0)
        # An entry that failed on the whole table is at 0 with every seed.
        offsets = offsets.where(np.isfinite(self.raw[entries]).to_numpy())
        return offsets.fillna(0) + self.normalised[entries].to_numpy()

    @cached_property
    def normalised_seeds(self) -> pd.DataFrame:
        return self.rescaled(self.seeds)

    def summary(self) -> pd.DataFrame:
        """Each entry's mean normalised score, by each metric of the main table."""
        others = (Comparison.of(self.cells, metric) for metric in self.view.ranking(self.kind)[1:])
        means = {f"norm. {one.metric.label}": one.normalised.mean() for one in (self, *others) if one}
        return pd.DataFrame(means, self.raw.columns).rename_axis("method")

    def score(self, entry: str, minus: str | None = None) -> Estimate:
        """The entry's mean normalised score, or its lead over another entry."""
        return estimate(self.normalised_seeds[entry], None if minus is None else self.normalised_seeds[minus])


def comparisons(
    cells: pd.DataFrame, view: View = DEFAULT_VIEW, perturbation: str = "none", level: float = 0
) -> list[Comparison]:
    """One for each kind of task, on the metric that ranks."""
    cells = cells[(cells["perturbation"] == perturbation) & (cells["level"] == level)]
    found = (
        Comparison.of(pooled(cells[cells["kind"] == kind], view), view.ranking(kind)[0], view) for kind in HEADLINE
    )
    return [comparison for comparison in found if comparison]


def raw_means(cells: pd.DataFrame, view: View = DEFAULT_VIEW) -> pd.DataFrame:
    """Means over folds, seeds and then tables; times are medians over tables.

    An entry gets a mean only if it has the metric on every table on which any entry has it.
    """
    # Real tables each have their own units; the draws of one prior share theirs.
    same_units = cells["dataset"].nunique() == 1 or cells["kl"].notna().any()
    table = pd.DataFrame(index=pd.Index(sorted(cells["entry"].unique()), name="method"))
    for metric in (metric for kind in HEADLINE for metric in view.every_metric(kind)):
        wanted = metric.name != "mse" or "mse" in [one.name for one in view.metrics]
        if wanted and cells[metric.name].notna().any() and (same_units or not metric.has_units):
            table[metric.label] = over_seeds(by_seed(cells, filled(cells, metric))).mean(skipna=False)
    by_dataset = cells.groupby(["entry", "dataset"])[["fit_s", "predict_s", "candidates"]].mean().groupby("entry")
    table[["fit s", "predict s"]] = by_dataset[["fit_s", "predict_s"]].median()
    table["candidates"] = by_dataset["candidates"].median().where(cells.groupby("entry")["tune_s"].max() > 0)
    return table.dropna(axis=1, how="all")
