"""Scores against the level of each perturbation."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from pfnbench.report import figures
from pfnbench.report.differences import P_HOLM, difference_caption, differences
from pfnbench.report.document import Items, Picture, Table
from pfnbench.report.statistics import DEFAULT_VIEW, Comparison, View, comparisons, pooled
from pfnbench.report.uncertainty import Estimate, estimate

# Changes in these can be averaged over tables.
UNITLESS = {"classification": "roc_auc", "regression": "r2"}
# Format 1 did not store what a level means.
LEVEL_NAMES_OF_FORMAT_1 = {
    "uninformative": "share of the final columns",
    "outliers": "largest factor",
    "drop_rows": "share of the training rows dropped",
    "drop_features": "share of the columns dropped",
    "missing": "share of the values blanked",
}


def _score(comparison: Comparison, entry: Any, clean: int) -> Estimate:
    return comparison.score(entry)


def _change(comparison: Comparison, entry: int, clean: int) -> Estimate:
    """From the untouched table, paired by table and by seed."""
    after, before, metric = comparison.seeds[entry], comparison.seeds[clean], comparison.metric
    paired = after.columns.equals(before.columns)
    change = after - before if paired else after.sub(before.mean(axis=1), axis=0)
    if metric.has_units:
        change = 100 * change.div(before.mean(axis=1).abs().where(lambda size: size > 0), axis=0)
    return estimate(change if metric.best == "high" else -change)


def _points(comparison: Comparison, pairs: pd.MultiIndex, measure: Callable[..., Estimate]) -> pd.DataFrame:
    """`_score` or `_change` for each (method, level). The comparison's entries are places in `pairs`."""
    clean = {pairs[entry][0]: entry for entry in comparison.raw if not pairs[entry][1]}
    entries = [entry for entry in sorted(comparison.raw) if pairs[entry][0] in clean]
    rows = [vars(measure(comparison, entry, clean[pairs[entry][0]])) for entry in entries]
    return pd.DataFrame(rows, pairs[entries], ["mean", "low", "high"]).sort_index()


def _table(name: str, caption: str, panels: dict, tables: dict[str, int], best: str) -> Table:
    parts = {}
    for (perturbation, _), points in panels.items():
        margins = ((points["high"] - points["low"]) / 2).unstack("method").add_suffix(" ±")
        parts[perturbation, tables[perturbation]] = points["mean"].unstack("method").join(margins)
    frame = pd.concat(parts, names=["perturbation", "tables"]).rename("{:g}".format, level="level")
    methods = sorted({method for points in panels.values() for method, _ in points.index})
    frame = frame[[column for method in methods for column in (method, f"{method} ±")]]
    return Table(name, caption, frame, True, dict.fromkeys(methods, best), best_by_row=True)  # type: ignore[arg-type]


def _against_reference(cells: pd.DataFrame, view: View, name: str) -> Items:
    parts, caption = {}, ""
    for perturbation, level in cells[cells["perturbation"] != "none"].groupby(["perturbation", "level"]).groups:
        for comparison in comparisons(cells, view, perturbation, level):
            if len(table := differences(comparison)):
                parts[perturbation, f"{level:g}"] = table
                caption = f"{difference_caption(comparison)} Holm's correction is over the methods at each level."
    if not parts:
        return []
    frame = pd.concat(parts, names=["perturbation", "level"])
    return [Table(f"{name}_reference", caption, frame, formats={P_HOLM: "p"}, csv_only=["95% low", "95% high"])]


def robustness(cells: pd.DataFrame, kind: str, view: View = DEFAULT_VIEW, prefix: str = "") -> Items:
    """Each table is normalised once, across all methods and all levels of a perturbation."""
    cells = pooled(cells[cells["kind"] == kind], view)
    metric, changing = view.ranking(kind)[0], view.chosen(kind, [UNITLESS[kind]])[0]
    scores, changes, tables = {}, {}, {}
    for perturbation in sorted(set(cells["perturbation"]) - {"none"}):
        study = cells[cells["perturbation"].isin(["none", perturbation])]
        named = study.loc[study["perturbation"] == perturbation, "level_name"].iloc[0]
        panel = (perturbation, named or LEVEL_NAMES_OF_FORMAT_1.get(perturbation, "level"))
        places, pairs = pd.MultiIndex.from_frame(study[["entry", "level"]]).factorize()
        study, pairs = study.assign(entry=places), pairs.set_names(["method", "level"])
        ranked, changed = Comparison.of(study, metric), Comparison.of(study, changing)
        if ranked and changed and len(points := _points(ranked, pairs, _score)):
            scores[panel], tables[perturbation] = points, len(ranked.raw)
            changes[panel] = _points(changed, pairs, _change)
    if not scores:
        return []
    name, start = f"{prefix}{kind}_robustness", f"{kind.capitalize()} under each perturbation, with 95% intervals"
    change = f"change in {changing.ranked_label}{' (%)' if changing.has_units else ''}"
    score_caption = f"{start}: {metric.label}, normalised over all methods and levels. Level 0 is the clean table."
    change_caption = f"{start}: the mean {change} from the clean table."
    damaged = {panel: points[points.index.get_level_values("level") > 0] for panel, points in changes.items()}
    return [
        Picture(name, score_caption, figures.level_curves(scores, f"normalised {metric.label}")),
        _table(name, score_caption, scores, tables, "high"),
        Picture(f"{name}_change", change_caption, figures.level_curves(changes, change)),
        _table(f"{name}_change", change_caption, damaged, tables, "high" if changing.best == "high" else "low"),
        *(_against_reference(cells, view, name) if view.reference else []),
    ]
