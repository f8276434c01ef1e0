"""What each part of the kernel PFN is worth."""

import numpy as np
import pandas as pd

from pfnbench.report.build import evaluation_sections
from pfnbench.report.document import Section, Table
from pfnbench.report.statistics import METRICS, half_width, per_dataset
from pfnbench.studies.dev import UNTRAINED
from pfnbench.studies.runner import Study, labelled

CASE_METRICS = {"roc_auc": "AUC", "log_loss": "log loss", "r2": "R²", "coverage": "90% coverage"}
LOSSES = {"classification": "log_loss", "regression": "rmse"}
WHOLE = "whole"
# On a table that every model solves, a ratio of log losses would be all noise.
LOG_LOSS_FLOOR = 0.02


def cases_table(cells: pd.DataFrame) -> pd.DataFrame:
    means = cells.groupby(["dataset", "entry"], sort=False)[list(CASE_METRICS)].mean().rename(columns=CASE_METRICS)
    table = means.stack().dropna().unstack("entry")
    return table.rename_axis(index=["case", "metric"], columns=None)


def worth_table(evaluations: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Each entry's loss against the whole short run's, in percent: the geometric mean over tables."""
    columns: dict[str, pd.Series] = {}
    for name, cells in evaluations.items():
        for kind, own in cells.groupby("kind"):
            metric = LOSSES[kind]
            losses = np.log(LOG_LOSS_FLOOR * (metric == "log_loss") - per_dataset(own, metric))
            changes = losses.sub(losses[WHOLE], axis=0).drop(columns=WHOLE)
            label = f"{name}: {METRICS[metric][0]}"
            columns |= {label: 100 * np.expm1(changes.mean()), f"{label} ±": 100 * changes.agg(half_width)}
    return pd.DataFrame(columns).rename_axis("method")


def run(study: Study) -> list[Section]:
    settings = study.settings
    runs = {WHOLE: settings.short_run} if settings.removed else {}
    runs |= {f"no {part}": {**settings.short_run, "model.without": [part]} for part in settings.removed}
    methods: list = ["kernel", *labelled(study.train_all(runs | {"untrained": UNTRAINED})), *settings.controls]
    cases = cases_table(study.evaluate("cases", methods, settings.cases))
    evaluations = {name: study.evaluate(name, methods, settings[name]) for name in settings.parts}
    caption = (
        "Percent more loss than the whole design, after the same short training: the geometric mean over tables, with "
        f"a 95% interval. Log losses have {LOG_LOSS_FLOOR} added. `kernel` is the shipped model, which trained longer."
    )
    worth = [Table("worth", caption, worth_table(evaluations), True)] if runs and evaluations else []
    return [
        Section("What each part is worth", worth),
        Section(
            "Known weaknesses of kernel methods", [Table("cases", "Means over fresh draws of each case.", cases, True)]
        ),
        *(part for name, cells in evaluations.items() for part in evaluation_sections(cells, prefix=f"{name}_")),
    ]
