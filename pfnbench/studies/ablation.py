"""What each part of the kernel PFN is worth."""

import numpy as np
import pandas as pd

from pfnbench.report.build import evaluation_sections
from pfnbench.report.document import Section, Table
from pfnbench.report.statistics import per_dataset
from pfnbench.report.uncertainty import half_width
from pfnbench.scoring import METRICS
from pfnbench.studies.dev import UNTRAINED, dev_tables
from pfnbench.studies.study import Scores, Study, labelled

CASE_METRICS = {name: METRICS[name].label for name in ("roc_auc", "log_loss", "r2", "coverage")}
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
            label = f"{name}: {METRICS[metric].label}"
            columns |= {label: 100 * np.expm1(changes.mean()), f"{label} ±": 100 * changes.agg(half_width)}
    return pd.DataFrame(columns).rename_axis("method")


def plan(study: Study) -> dict[str, Scores]:
    settings = study.settings
    runs = {WHOLE: settings.short_run} if settings.removed else {}
    runs |= {f"no {part}": {**settings.short_run, "model.without": [part]} for part in settings.removed}
    methods: list = ["kernel", *labelled(study.train(runs | {"untrained": UNTRAINED})), *settings.controls]
    names = ["cases", *study.parts("synthetic", "tables")]
    return {
        name: study.evaluate(name, methods, dev_tables(study) if name == "tables" else settings[name]) for name in names
    }


def sections(study: Study, scores: dict[str, Scores]) -> list[Section]:
    evaluations = {name: own.cells for name, own in scores.items()}
    cases = cases_table(evaluations.pop("cases"))
    caption = (
        "Percent more loss than the whole design, after the same short training: the geometric mean over tables, with "
        f"a 95% interval. Log losses have {LOG_LOSS_FLOOR} added. The method named kernel is the shipped model, "
        "which trained longer."
    )
    worth = [Table("worth", caption, worth_table(evaluations), True)] if study.settings.removed and evaluations else []
    return [
        Section("What each part is worth", worth),
        Section(
            "Known weaknesses of kernel methods", [Table("cases", "Means over fresh draws of each case.", cases, True)]
        ),
        *(part for name, cells in evaluations.items() for part in evaluation_sections(cells, prefix=f"{name}_")),
    ]
