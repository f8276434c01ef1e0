"""The parts of an evaluation's report. Each takes cells with entries, and gives nothing where it does not apply."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from pfnbench.report import figures
from pfnbench.report.document import Picture, Section, Table
from pfnbench.report.statistics import (
    HEADLINE,
    METRICS,
    Comparison,
    common_cells,
    normalise,
    per_dataset,
    pooled,
    raw_means,
)

BARELY_TUNED = 5
Items = list[Table | Picture | str]


def _label(kind: str) -> str:
    return f"normalised {METRICS[HEADLINE[kind]][0]}"


def results(comparison: Comparison, cells: pd.DataFrame, prefix: str = "") -> Section:
    """`cells` may hold entries outside the pool, which appear among the raw means."""
    kind, summary, name = comparison.kind, comparison.summary(), prefix + comparison.kind
    datasets, folds = len(comparison.raw), comparison.cells["fold"].nunique()
    scope = f"{datasets} table{'s' * (datasets > 1)}, {folds} fold{'s' * (folds > 1)}"
    shown = cells[(cells["perturbation"] == "none") & (cells["kind"] == kind)]
    left_out = sorted(set(shown["dataset"]) - set(comparison.raw.index))
    shown = shown.merge(comparison.cells[["dataset", "fold"]].drop_duplicates())
    raw = raw_means(shown[~shown["status"].str.startswith("unsupported")])
    raw = raw.reindex(summary.index.union(raw.index, sort=False))
    items: Items = [
        Table(name, f"{kind.capitalize()}, {scope}: scores normalised over the methods of this table.", summary, True),
        Picture(
            name,
            "Mean normalised score, with a 95% interval over tables.",
            figures.intervals(summary.iloc[:, 0], summary["95% low"], summary["95% high"], _label(kind)),
        ),
        Table(f"{name}_raw", f"{kind.capitalize()}: raw means, and median times.", raw, True),
    ]
    if left_out:
        items.append(f"Left out, since not every method supports or has run them: {', '.join(left_out)}.")
    tuned = comparison.cells[(comparison.cells["tune_s"] > 0) & ~comparison.cells["failed"]]
    barely = (tuned["candidates"] < BARELY_TUNED).groupby(tuned["entry"]).agg(["sum", "size"]).query("sum > 0")
    if len(barely):
        counts = "; ".join(f"{entry}: {row['sum']} of {row['size']} cells" for entry, row in barely.iterrows())
        items.append(f"Barely tuned, with fewer than {BARELY_TUNED} candidates finished: {counts}.")
    return Section(f"{prefix.replace('_', ' ')}{kind}".capitalize(), [*items, *_details(comparison, name)])


def _details(comparison: Comparison, name: str) -> Items:
    scores, cells, label = comparison.normalised, comparison.cells, _label(comparison.kind)
    items: Items = []
    if scores.shape[1] > 1:
        seconds = comparison.seconds
        entries = cells.groupby("method")["entry"].unique()
        lines = {
            method: pd.Series(scores.mean()[own].to_numpy(), seconds[own]).sort_index()
            for method, own in entries.items()
        }
        figure = figures.curves({"": lines}, "median seconds to tune, fit and predict", label, xscale="log")
        items.append(Picture(f"{name}_time", "Score against time spent. A line joins a method's budgets.", figure))
    if min(scores.shape) > 1:
        caption = "Mean ranks. A bar joins methods that Nemenyi's test does not tell apart at 5%."
        items.append(Picture(f"{name}_ranks", caption, figures.rank_diagram(comparison.ranks)))
        method = cells.groupby("entry")["method"].first()
        rival = next((entry for entry in scores if method[entry] != method[scores.columns[0]]), scores.columns[1])
        figure = figures.head_to_head(scores.iloc[:, 0], scores[rival], label)
        items.append(Picture(f"{name}_head_to_head", "The two best methods, with a point for each table.", figure))
    metric, sign = METRICS[HEADLINE[comparison.kind]]
    by_table = (comparison.raw * sign).replace([np.inf, -np.inf], np.nan).rename_axis(index="table", columns=None)
    items.append(Table(f"{name}_by_table", f"{metric} on each table. A blank is a failure on every fold.", by_table))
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
    caption = f"{comparison.kind.capitalize()}: {_label(comparison.kind)} in each subgroup (number of tables)."
    return (
        [Table(f"{prefix}{comparison.kind}_subgroups", caption, pd.DataFrame(columns).rename_axis("method"))]
        if columns
        else []
    )


def robustness(cells: pd.DataFrame, kind: str, pool: Collection[str] = (), prefix: str = "") -> Items:
    """Each table is normalised once, across all methods and all levels of a perturbation."""
    cells = pooled(cells[cells["kind"] == kind], pool)
    raw_metric = "roc_auc" if kind == "classification" else "r2"
    panels, scores, changes = {}, {}, {}
    for perturbation in sorted(set(cells["perturbation"]) - {"none"}):
        study = cells[cells["perturbation"].isin(["none", perturbation])]
        study = common_cells(study.assign(entry=list(zip(study["entry"], study["level"], strict=True))))
        if study.empty:
            continue
        codes, pairs = pd.factorize(study["entry"])
        study, index = study.assign(entry=codes), pd.MultiIndex.from_tuples(pairs, names=["method", "level"])
        score = normalise(per_dataset(study, HEADLINE[kind])).mean().set_axis(index).sort_index()
        raw = per_dataset(study, raw_metric).replace(-np.inf, np.nan).mean().set_axis(index).sort_index()
        change = raw - raw.groupby("method").transform("first")
        key = (perturbation, study["dataset"].nunique())
        scores[key], changes[key] = score.unstack("method"), change.unstack("method").drop(0, errors="ignore")
        panels[perturbation] = {
            method: line.droplevel(0).rename("{:g}".format) for method, line in score.groupby("method")
        }
    if not panels:
        return []
    name, caption = f"{prefix}{kind}_robustness", f"{kind.capitalize()} under each perturbation"
    score_caption = f"{caption}: {_label(kind)}. Level 0 is the untouched table."
    change_caption = f"{caption}: the mean change in {METRICS[raw_metric][0]} from the untouched table."
    names = ["perturbation", "tables"]
    return [
        Picture(name, score_caption, figures.curves(panels, "level", _label(kind))),
        Table(name, score_caption, pd.concat(scores, names=names), True),
        Table(f"{name}_change", change_caption, pd.concat(changes, names=names), True),
    ]


def failures(cells: pd.DataFrame, prefix: str = "") -> Items:
    problems = cells[cells["status"] != "ok"]
    if problems.empty:
        return [f"All {len(cells)} cells finished."]
    table = problems.groupby(["entry", "status"])["dataset"].agg(
        cells="size", tables=lambda names: ", ".join(sorted(set(names)))
    )
    failed = int(cells["failed"].sum())
    caption = f"Of {len(cells)} cells, {failed} failed and are scored worst; {len(problems) - failed} are unsupported."
    return [Table(f"{prefix}failures", caption, table.rename_axis(["method", "status"]), failed > 0)]
