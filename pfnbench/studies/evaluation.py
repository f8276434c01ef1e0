"""The smallest study: one evaluation, and its report."""

import pandas as pd

from pfnbench.harness.evaluate import Evaluation, score
from pfnbench.harness.settings import EvaluateSettings
from pfnbench.report import ReportSettings, report
from pfnbench.report.build import check_settings


def evaluate(settings: EvaluateSettings) -> pd.DataFrame:
    """Scores methods on a suite, and writes report.html. Cells that `settings.out` already holds do not run again.

    Returns:
        One row for each cell that the settings ask for, with the columns of scores.csv; none after a dry run.

    Example:
        evaluate(EvaluateSettings(methods=["kernel", "linear"], folds=1, out="runs/b"))
    """
    evaluation = Evaluation.plan(settings)
    shown = {name: getattr(settings, name) for name in ("metrics", "published", "plugins", "logger")}
    report_settings = ReportSettings([settings.out], **shown)
    check_settings(report_settings, pd.DataFrame(evaluation.cells))
    scores = score(evaluation)
    if not settings.dry_run:
        report(report_settings)
    return scores
