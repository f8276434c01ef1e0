"""The shipped models on the development tables, head to head with each rival."""

from typing import Any

import pandas as pd

from pfnbench.report.build import evaluation_sections
from pfnbench.report.document import Section, Table
from pfnbench.report.statistics import HEADLINE, comparisons, per_dataset
from pfnbench.studies.study import Scores, Study

UNTRAINED = {"prior": "scm", "model": "kernel", "trainer.max_steps": 0, "trainer.validation_batches": 1}


def head_to_head(cells: pd.DataFrame, ours: str) -> pd.DataFrame:
    rows = {}
    for comparison in comparisons(cells):
        kind, own = comparison.kind, comparison.cells
        scores, losses = per_dataset(own, HEADLINE[kind]), per_dataset(own, "log_loss")
        seconds = own.groupby(["dataset", "entry"])["seconds"].mean().unstack()
        for rival in scores.columns.drop(ours):
            gaps = scores[ours] - scores[rival]
            row = {"tables": len(gaps), "wins": (gaps > 0).sum(), "ties": (gaps == 0).sum()}
            row["lower log loss"] = str((losses[ours] > losses[rival]).sum()) if len(losses) else ""
            rows[kind, rival] = row | {"median speed-up": (seconds[rival] / seconds[ours]).median()}
    return pd.DataFrame.from_dict(rows, "index").rename_axis(["kind", "rival"])


def dev_tables(study: Study) -> dict[str, Any]:
    """The file's `tables`. If they are a folder, it must hold the list that `pinned` names."""
    tables = study.settings.tables
    return {"suite.pinned": study.settings.pinned, **tables} if tables.suite == "folder" else dict(tables)


def plan(study: Study) -> Scores:
    settings = study.settings
    controls = [{"kernel untrained": study.train({"untrained": UNTRAINED})["untrained"]}] if settings.untrained else []
    return study.evaluate("dev", [*settings.methods, *controls], dev_tables(study))


def sections(study: Study, scores: Scores) -> list[Section]:
    cells = scores.cells
    caption = "The kernel PFN against each rival: on how many tables it has the better AUC or RMSE, and log loss."
    return [
        Section("Head to head", [Table("head_to_head", caption, head_to_head(cells, "kernel"), True)]),
        *evaluation_sections(cells),
    ]
