"""What W&B keeps of each model or method: its settings, and its scores by suite and metric."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pfnbench.report.entries import setting_columns
from pfnbench.report.failures import filled
from pfnbench.report.overview import Condition
from pfnbench.report.statistics import Comparison

FACTS = ["method", "entry", "budget_s", "candidate_limit", "seed", "weights", "train_s", "train_cpu_s"]


def run_configs(cells: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """Each run's settings, nested as in its training config. `entry` is the group that it belongs to."""
    runs = cells.drop_duplicates("run").set_index("run")
    runs = runs.filter([*FACTS, *setting_columns(runs.columns)]).rename(columns={"prior": "prior.name"})
    configs: dict[str, dict[str, Any]] = {}
    for run, settings in runs.to_dict("index").items():
        configs[run] = {}
        # The longest names first, so that `a.b` finds `a.b.c` there, and joins it as its name.
        for name in sorted((name for name in settings if pd.notna(settings[name])), key=len, reverse=True):
            *parents, last = name.split(".")
            place, value = configs[run], settings[name]
            for parent in parents:
                place = place.setdefault(parent, {})
            place, last = (place[last], "name") if last in place else (place, last)
            # A column with gaps holds whole numbers as floats.
            place[last] = int(value) if isinstance(value, float) and value.is_integer() else value
    return configs


def run_summaries(found: Sequence[Condition]) -> dict[str, dict[str, float]]:
    """Keys are `SUITE/KIND/normalised_METRIC`, and `SUITE/KIND/METRIC` for raw means that have no units."""
    columns = {}
    for condition in found:
        main = condition.comparison
        place = "/".join(filter(None, [condition.suite, main.kind, condition.damage]))
        for metric in main.view.every_metric(main.kind):
            if main.cells[metric.name].isna().all() or not (comparison := Comparison.of(main.cells, metric)):
                continue
            cells = comparison.cells
            keys = [cells["dataset"], cells["entry"], cells["run"]]
            scores = comparison.rescaled(comparison.merits.groupby(keys).mean().unstack([1, 2]))
            columns[f"{place}/normalised_{metric.name}"] = scores.mean().droplevel(0)
            if not metric.has_units or len(comparison.raw) == 1:
                columns[f"{place}/{metric.name}"] = filled(cells, metric).groupby(keys).mean().groupby("run").mean()
    rows = pd.DataFrame(columns).to_dict("index")
    return {run: {key: value for key, value in row.items() if np.isfinite(value)} for run, row in rows.items()}
