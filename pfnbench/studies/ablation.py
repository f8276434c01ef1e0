"""What each part of the kernel PFN is worth."""

import pandas as pd

from pfnbench.report.build import evaluation_sections
from pfnbench.report.document import Section, Table
from pfnbench.studies.dev import UNTRAINED
from pfnbench.studies.runner import Study, labelled

CASE_METRICS = {"roc_auc": "AUC", "log_loss": "log loss", "r2": "R²", "coverage": "90% coverage"}


def cases_table(cells: pd.DataFrame) -> pd.DataFrame:
    means = cells.groupby(["dataset", "entry"], sort=False)[list(CASE_METRICS)].mean().rename(columns=CASE_METRICS)
    table = means.stack().dropna().unstack("entry")
    return table.rename_axis(index=["case", "metric"], columns=None)


def run(study: Study) -> list[Section]:
    settings = study.settings
    runs = {"whole": settings.short_run} if settings.removed else {}
    runs |= {f"no {part}": {**settings.short_run, "model.without": [part]} for part in settings.removed}
    methods: list = ["kernel", *labelled(study.train_all(runs | {"untrained": UNTRAINED})), *settings.controls]
    cases = cases_table(study.evaluate("cases", methods, settings.cases))
    sections = [
        Section(
            "Known weaknesses of kernel methods", [Table("cases", "Means over fresh draws of each case.", cases, True)]
        )
    ]
    for name in settings.parts:
        sections += evaluation_sections(study.evaluate(name, methods, settings[name]), prefix=f"{name}_")
    return sections
