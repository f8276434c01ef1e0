"""Scores in; tables, figures, one HTML page and W&B out."""

from pfnbench.report.build import report

__all__ = ["report"]
