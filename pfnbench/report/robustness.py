"""Scores against the level of each perturbation."""

import pandas as pd

from pfnbench.report import figures
from pfnbench.report.differences import P_HOLM, difference_caption, differences
from pfnbench.report.document import Items, Picture, Table
from pfnbench.report.statistics import DEFAULT_VIEW, Comparison, View, comparisons, pooled
from pfnbench.report.uncertainty import estimate
from pfnbench.scoring import BUILT_IN, Metric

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
# By method and level: tables × seeds.
ByLevel = dict[tuple[str, float], pd.DataFrame]


def _perturbations(cells: pd.DataFrame) -> list[str]:
    return sorted(set(cells["perturbation"]) - {"none"})


def _scores(cells: pd.DataFrame, perturbation: str, metric: Metric, normalised: bool) -> ByLevel:
    """Higher is better. All levels enter one comparison, so they share tables and a scale. Level 0 is the clean table,
    and a method that lacks it is left out."""
    cells = cells[cells["perturbation"].isin(["none", perturbation])]
    places, pairs = pd.MultiIndex.from_frame(cells[["entry", "level"]]).factorize()
    comparison = Comparison.of(cells.assign(entry=places), metric)
    if comparison is None:
        return {}
    values = comparison.normalised_seeds if normalised else comparison.seeds
    scores = {pairs[place]: values[place] for place in comparison.raw}
    return {(method, level): scores[method, level] for method, level in sorted(scores) if (method, 0) in scores}


def _changes(cells: pd.DataFrame, perturbation: str, metric: Metric) -> ByLevel:
    """From the clean table, paired by table and by seed. A metric with units changes by a percentage."""
    scores, changes = _scores(cells, perturbation, metric, normalised=False), {}
    for (method, level), after in scores.items():
        before = scores[method, 0]
        change = after - before if after.columns.equals(before.columns) else after.sub(before.mean(axis=1), axis=0)
        if metric.has_units:
            change = 100 * change.div(before.mean(axis=1).abs().where(lambda size: size > 0), axis=0)
        changes[method, level] = change if metric.best == "high" else -change
    return changes


def changes_under_damage(cells: pd.DataFrame) -> dict[tuple[str, str, float], pd.DataFrame]:
    """By kind of task, perturbation and level: the change in AUC or R², as tables × (entry, seed)."""
    found: dict[tuple[str, str, float], dict[str, pd.DataFrame]] = {}
    for kind, metric in UNITLESS.items():
        for perturbation in _perturbations(cells):
            for (method, level), change in _changes(cells, perturbation, BUILT_IN[metric]).items():
                if level:
                    found.setdefault((kind, perturbation, level), {})[method] = change
    return {damage: pd.concat(found[damage], axis=1) for damage in sorted(found)}


def _points(values: ByLevel) -> pd.DataFrame:
    index = pd.MultiIndex.from_tuples(list(values), names=["method", "level"])
    return pd.DataFrame([vars(estimate(own)) for own in values.values()], index, ["mean", "low", "high"])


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
    for perturbation in _perturbations(cells):
        named = cells.loc[cells["perturbation"] == perturbation, "level_name"].iloc[0]
        panel = (perturbation, named or LEVEL_NAMES_OF_FORMAT_1.get(perturbation, "level"))
        ranked, changed = _scores(cells, perturbation, metric, normalised=True), _changes(cells, perturbation, changing)
        if ranked and changed:
            scores[panel], changes[panel] = _points(ranked), _points(changed)
            tables[perturbation] = max(map(len, ranked.values()))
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
