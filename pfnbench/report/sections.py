"""The parts of a report that follow from one comparison. Each gives nothing where it does not apply."""

import numpy as np
import pandas as pd

from pfnbench.report import figures
from pfnbench.report.differences import P_HOLM, against_reference, difference_caption, difference_label, differences
from pfnbench.report.document import Items, Picture, Table
from pfnbench.report.elo import elo
from pfnbench.report.failures import filled
from pfnbench.report.statistics import Comparison, by_seed, over_seeds, raw_means, without_rounding

BARELY_TUNED = 5
ELO_ANCHOR = "random_forest"
INTERVAL_ENDS = ("95% low", "95% high", "Elo low", "Elo high")


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def scope(comparison: Comparison) -> str:
    """`12 tables, 3 folds, up to 2 seeds`."""
    seeds = comparison.cells.groupby("entry")["seed"].nunique().max()
    parts = [count(len(comparison.raw), "table"), count(comparison.cells["fold"].nunique(), "fold")]
    return ", ".join([*parts, *([f"up to {seeds} seeds"] if seeds > 1 else [])])


def _ratings(comparison: Comparison) -> tuple[pd.DataFrame, str]:
    """Elo ratings, and a sentence on their scale."""
    cells = comparison.cells
    splits = (
        comparison.merits.groupby([cells[name] for name in ("dataset", "fold", "repeat", "entry")]).mean().unstack()
    )
    lost = (comparison.raw == -np.inf).loc[splits.index.get_level_values(0), splits.columns].to_numpy()
    anchor = next(iter(cells.loc[cells["run"] == ELO_ANCHOR, "entry"]), None)
    return elo(
        without_rounding(splits.mask(lost, -np.inf)), anchor
    ), f"Elo is 1000 for {anchor}." if anchor else "Elo ratings average 1000."


def main_table(comparison: Comparison, name: str) -> Table:
    entries, kind, label = comparison.raw.columns, comparison.kind, f"norm. {comparison.metric.label}"
    scores = [comparison.score(entry) for entry in entries]
    table = comparison.summary()
    best: dict = dict.fromkeys([*table, "win rate", "Elo"], "high") | {"rank": "low"}
    table.insert(1, f"{label} ±", [score.half_width for score in scores])
    table.insert(2, "95% low", [score.low for score in scores])
    table.insert(3, "95% high", [score.high for score in scores])
    table["rank"] = comparison.ranks.mean()
    caption = (
        f"{kind.capitalize()}, {scope(comparison)}. Scores are normalised over these rows; "
        "± is half the width of a 95% interval."
    )
    if len(entries) > 1:
        table["win rate"] = (len(entries) - table["rank"]) / (len(entries) - 1)
        ratings, scale = _ratings(comparison)
        table["Elo"], table["Elo ±"] = ratings["Elo"], (ratings["high"] - ratings["low"]) / 2
        table["Elo low"], table["Elo high"] = ratings["low"], ratings["high"]
        caption += f" {scale}"
    if len(paired := differences(comparison)):
        table = table.join(paired[[difference_label(comparison), f"{difference_label(comparison)} ±", P_HOLM]])
        caption += f" {difference_caption(comparison)}"
    elif len(entries) > 1:
        table["p vs first"] = [np.nan, *(comparison.score(entry, entries[0]).p for entry in entries[1:])]
    formats = {label: ".3f", "rank": ".2f", "Elo": ".0f", "p vs first": "p", P_HOLM: "p"}
    return Table(name, caption, table, True, best, formats=formats, csv_only=INTERVAL_ENDS)


def results(comparison: Comparison, cells: pd.DataFrame, prefix: str = "") -> Items:
    """`cells` may hold entries outside the pool, which appear among the raw means."""
    kind, name, view = comparison.kind, prefix + comparison.kind, comparison.view
    main = main_table(comparison, name)
    shown = cells[(cells["perturbation"] == "none") & (cells["kind"] == kind)]
    left_out = sorted(set(shown["dataset"]) - set(comparison.raw.index))
    shown = shown[~shown["unsupported"]].merge(comparison.cells[["dataset", "fold"]].drop_duplicates())
    raw = raw_means(shown, view)
    raw = raw.reindex(main.frame.index.union(raw.index, sort=False))
    best = {metric.label: metric.best for metric in view.every_metric(kind)}
    items: Items = [main]
    if left_out:
        items.append(f"Left out, since not every method has a {comparison.metric.label} there: {', '.join(left_out)}.")
    tuned = comparison.cells[(comparison.cells["tune_s"] > 0) & ~comparison.cells["failed"]]
    barely = (tuned["candidates"] < BARELY_TUNED).groupby(tuned["entry"]).agg(["sum", "size"]).query("sum > 0")
    if len(barely):
        counts = "; ".join(f"{entry}: {row['sum']} of {row['size']} cells" for entry, row in barely.iterrows())
        items.append(f"Barely tuned, with fewer than {BARELY_TUNED} candidates finished: {counts}.")
    ends = (main.frame["95% low"], main.frame["95% high"])
    figure = figures.intervals(main.frame.iloc[:, 0], *ends, f"normalised {comparison.metric.label}")
    return [
        *items,
        Picture(name, "Mean normalised score, with a 95% interval.", figure),
        *against_reference(comparison, name),
        Table(f"{name}_raw", f"{kind.capitalize()}: raw means, and median times.", raw, True, best),
        *_details(comparison, name),
    ]


def _details(comparison: Comparison, name: str) -> Items:
    scores, cells, metric = comparison.normalised, comparison.cells, comparison.metric
    label, seconds = f"normalised {metric.label}", comparison.seconds
    items: Items = []
    if scores.shape[1] > 1 and (seconds > 0).any():
        lines = {
            method: pd.Series(scores.mean()[own].to_numpy(), seconds[own]).sort_index()
            for method, own in cells.groupby("name")["entry"].unique().items()
        }
        figure = figures.curves({"": lines}, "median seconds to tune, fit and predict", label, xscale="log")
        items.append(Picture(f"{name}_time", "Score against time spent. A line joins a method's budgets.", figure))
    if min(scores.shape) > 1:
        caption = "Mean ranks. A bar joins methods that Nemenyi's test over tables does not tell apart at 5%."
        items.append(Picture(f"{name}_ranks", caption, figures.rank_diagram(comparison.ranks)))
        method, (first, *others) = cells.groupby("entry")["name"].first(), scores.columns
        rival = next((entry for entry in others if method[entry] != method[first]), others[0])
        rival = comparison.view.reference if comparison.view.reference in others else rival
        figure = figures.head_to_head(scores[first], scores[rival], label)
        items.append(Picture(f"{name}_head_to_head", f"{first} against {rival}, with a point for each table.", figure))
    values = over_seeds(by_seed(cells, filled(cells, metric))).reindex_like(scores).mask(comparison.raw == -np.inf)
    items.append(
        Table(
            f"{name}_by_table",
            f"{metric.label} on each table. A blank is a failure on every fold.",
            without_rounding(values).rename_axis(index="table", columns=None),
            best=dict.fromkeys(scores, metric.best),
            best_by_row=True,
            formats=dict.fromkeys(scores, "#.4g" if metric.has_units else ".4f"),
        )
    )
    return items


def subgroups(comparison: Comparison, prefix: str = "") -> Items:
    traits = comparison.cells.groupby("dataset")[["rows", "features", "has_categorical", "has_missing"]].first()
    traits = traits.loc[comparison.normalised.index]
    splits = [
        traits["has_categorical"].map({True: "categorical", False: "all numeric"}),
        traits["has_missing"].map({True: "missing values", False: "complete"}),
        pd.cut(traits["rows"], [0, 1999, 3999, np.inf], labels=["under 2,000 rows", "2,000–3,999 rows", "4,000+ rows"]),
        pd.cut(traits["features"], [0, 19, 39, np.inf], labels=["under 20 features", "20–39 features", "40+ features"]),
    ]
    columns = {
        f"{group} ({len(scores)})": scores.mean()
        for split in splits
        if split.nunique() > 1
        for group, scores in comparison.normalised.groupby(split, observed=True)
    }
    caption = (
        f"{comparison.kind.capitalize()}: normalised {comparison.metric.label} in each subgroup (number of tables)."
    )
    table, name = pd.DataFrame(columns).rename_axis("method"), f"{prefix}{comparison.kind}_subgroups"
    return [Table(name, caption, table, best=dict.fromkeys(columns, "high"))] if columns else []


def completeness(cells: pd.DataFrame, missing: int = 0) -> str:
    """`missing` cells were planned, and have not run."""
    counts = {"failed": cells["failed"].sum(), "are unsupported": cells["unsupported"].sum(), "have not run": missing}
    if not any(counts.values()):
        return f"All {len(cells)} cells finished."
    problems = ", ".join(f"{number} {what}" for what, number in counts.items() if number)
    rule = " A failed cell scores no better than the worst method on its fold, nor than the mean baseline."
    return f"Of {len(cells) + missing} cells, {problems}.{rule if counts['failed'] else ''}"


def failures(cells: pd.DataFrame, prefix: str = "") -> Items:
    problems = cells[cells["status"] != "ok"]
    if problems.empty:
        return []
    table = problems.groupby(["entry", "status"])["dataset"].agg(
        cells="size", tables=lambda names: ", ".join(sorted(set(names)))
    )
    table = table.rename_axis(["method", "status"])
    return [Table(f"{prefix}failures", completeness(cells), table, bool(cells["failed"].any()))]
