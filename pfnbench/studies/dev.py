"""The shipped models on the development tables, head to head with each rival."""

import pandas as pd

from pfnbench.report.build import comparisons, evaluation_sections
from pfnbench.report.document import Section, Table
from pfnbench.report.statistics import HEADLINE, per_dataset
from pfnbench.studies.runner import Study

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


def run(study: Study) -> list[Section]:
    settings = study.settings
    controls = [{"kernel untrained": study.train("untrained", UNTRAINED)}] if settings.untrained else []
    cells = study.evaluate("dev", [*settings.methods, *controls], settings.tables)
    caption = "The kernel PFN against each rival: on how many tables it has the better AUC or RMSE, and log loss."
    return [
        Section("Head to head", [Table("head_to_head", caption, head_to_head(cells, "kernel"), True)]),
        *evaluation_sections(cells),
    ]
