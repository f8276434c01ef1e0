"""Scores and predictions in; tables, figures, one HTML page and W&B out."""

from pathlib import Path
from typing import Any

from pfnbench.report.settings import ReportSettings
from pfnbench.runs.settings import LoggerSettings

__all__ = ["ReportSettings", "report"]


def report(settings: Any, out: Any = None, logger: Any = None, *rest: Any, **more: Any) -> Path:
    """Writes the report of one or more evaluations, with no refit, and returns the path of its page.

    Example:
        >>> report(ReportSettings(["runs/ablation"], group_by=["attention"], reference="dva", metrics=["crps"]))
    """
    # Imported here, so that the command's help does not wait for pandas.
    from pfnbench.report.build import build_report

    if not isinstance(settings, ReportSettings):
        more |= dict(zip(("group_by", "pool", "published"), rest, strict=False))
        settings = ReportSettings(settings, out, logger=LoggerSettings(**logger), **more)
    return build_report(settings)
