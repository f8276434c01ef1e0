"""A sweep's groups with their settings as columns, and the spread of their seeds."""

from collections.abc import Mapping

import pandas as pd

from pfnbench.report import figures
from pfnbench.report.document import Items, Picture, Table
from pfnbench.report.entries import differing_settings, show_setting
from pfnbench.report.failures import filled
from pfnbench.report.statistics import Comparison, by_seed
from pfnbench.report.uncertainty import half_width
from pfnbench.scoring.registry import merit

SHOWN = {"classification": ["roc_auc", "log_loss"], "regression": ["kl", "nll", "r2"]}


def averaged_over(cells: pd.DataFrame) -> list[str]:
    """Warns of settings that differ within a group, since its scores are means over them."""
    groups = cells.drop_duplicates("method").groupby("name")
    mixed = dict.fromkeys(setting for _, runs in groups if len(runs) > 1 for setting in differing_settings(runs))
    return [f"Runs within a group also differ in {', '.join(mixed)}, and are averaged over that."] if mixed else []


def grouped(comparison: Comparison, settings: Mapping[str, str], prefix: str = "") -> Items:
    """`settings` has each setting's column under the user's name for it."""
    cells, kind, view = comparison.cells, comparison.kind, comparison.view
    # A metric in the target's units gets its place in the main table, where each table has its own scale.
    chosen = [metric for metric in view.chosen(kind) if not metric.has_units or len(comparison.raw) == 1]
    metrics = [one for one in chosen or map(view.metric, SHOWN[kind]) if cells[one.name].notna().any()]
    if not metrics:
        return []
    table = pd.DataFrame({"seeds": cells.groupby("entry")["seed"].nunique().clip(lower=1)})
    seeds = {metric.label: by_seed(cells, filled(cells, metric)) for metric in metrics}
    for label, scores in (seeds | {"norm. score": comparison.normalised_seeds}).items():
        means = scores.mean(skipna=False).groupby(level=0)
        table[label], table[f"{label} ±"] = means.mean(), means.agg(half_width)
    lead = metrics[0]
    table = table.sort_values(lead.label, key=lambda values: -merit(values, lead.best))
    centre, reach = table[lead.label], table[f"{lead.label} ±"]
    figure = figures.intervals(centre, centre - reach, centre + reach, lead.label)

    entries = cells.drop_duplicates("entry").set_index("entry").loc[table.index]
    keys = pd.DataFrame({name: entries[column].map(show_setting) for name, column in settings.items()})
    # A rival that is in no group stands under its own name.
    outside = (keys == "").all(axis=1) | (entries["group"] == entries["method"])
    keys.loc[outside] = ""
    keys.iloc[:, 0] = keys.iloc[:, 0].mask(outside, entries.index)
    name = f"{prefix}{kind}_grouped"
    caption = f"{kind.capitalize()} by {', '.join(settings)}: means, and 95% intervals over seeds alone."
    best = {metric.label: metric.best for metric in metrics} | {"norm. score": "high"}
    return [
        Table(name, caption, table.set_axis(pd.MultiIndex.from_frame(keys)), True, best),  # type: ignore[arg-type]
        Picture(name, caption, figure),
    ]
