"""Scores and predictions in; tables, figures, one HTML page and W&B out."""

from pathlib import Path

from pfnbench.report.settings import ReportSettings

__all__ = ["ReportSettings", "report"]


def report(settings: ReportSettings) -> Path:
    """Writes the report of one or more evaluations, with no refit, and returns the path of its page.

    Example:
        >>> report(ReportSettings(["runs/ablation"], group_by=["attention"], reference="dva", metrics=["crps"]))
    """
    # Imported here, so that the command's help does not wait for pandas.
    from pfnbench.report.build import build_report

    return build_report(settings)
