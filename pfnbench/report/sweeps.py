"""A sweep's runs grouped by their settings, with intervals over seeds."""

from collections.abc import Sequence

import pandas as pd

from pfnbench.report import figures
from pfnbench.report.document import Picture, Table
from pfnbench.report.statistics import METRICS, Comparison, half_width

SHOWN = {"classification": ["roc_auc", "log_loss"], "regression": ["kl", "nll", "r2"]}


def resolve_setting(name: str, columns: pd.Index) -> str:
    """`attention` stands for `model.attention`, and `features` for `prior.features`."""
    matches = [column for column in columns if column.endswith(f".{name}")] or [
        column for column in columns if column == name
    ]
    if len(matches) != 1:
        known = matches or [column for column in columns if "." in column]
        choices = f"Choose from: {', '.join(known)}." if known else "These scores hold no trained runs."
        raise ValueError(f"{name!r} is {'ambiguous' if matches else 'not a setting of these runs'}. {choices}")
    return matches[0]


def grouped(comparison: Comparison, names: Sequence[str]) -> list[Table | Picture | str]:
    """Runs that share the settings and a seed are averaged first, so each seed counts once."""
    cells, kind = comparison.cells, comparison.kind
    columns = [resolve_setting(name, cells.columns) for name in names]
    metrics = [metric for metric in SHOWN[kind] if cells[metric].notna().any()]
    runs = cells.groupby(["entry", "dataset"])[metrics].mean().groupby("entry").mean()
    runs = runs.rename(columns=lambda metric: METRICS[metric][0]).assign(
        **{"norm. score": comparison.normalised.mean()}
    )
    settings = cells.reindex(columns=cells.columns.union(["seed"])).groupby("entry").first()
    labels = settings[columns].map(
        lambda value: "" if pd.isna(value) else f"{value:g}" if isinstance(value, float) else str(value)
    )
    # A baseline has none of the settings, and stands as its own group.
    labels.iloc[:, 0] = labels.iloc[:, 0].where(settings[columns].notna().any(axis=1), labels.index)
    keys = [labels[column].rename(name) for column, name in zip(columns, names, strict=True)]
    groups = runs.groupby([*keys, settings["seed"].fillna(0).rename("run seed")]).mean().groupby(list(names))

    table = groups.size().to_frame("seeds")
    for measure in runs:
        table[measure], table[f"{measure} ±"] = groups[measure].mean(), groups[measure].agg(half_width)
    lead = runs.columns[0]
    table = table.sort_values(lead, ascending=METRICS[metrics[0]][1] < 0)
    named = table.set_axis([" ".join(key).strip() if isinstance(key, tuple) else key for key in table.index])
    figure = figures.intervals(named[lead], named[lead] - named[f"{lead} ±"], named[lead] + named[f"{lead} ±"], lead)
    caption = f"{kind.capitalize()} by {', '.join(names)}: means, and 95% intervals over seeds."
    return [Table(f"{kind}_grouped", caption, table, True), Picture(f"{kind}_grouped", caption, figure)]
