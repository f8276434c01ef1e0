"""Scores and predictions in; tables, figures, one HTML page and W&B out."""

from pathlib import Path

from pfnbench.report.settings import ReportSettings

__all__ = ["ReportSettings", "report"]


def report(settings: ReportSettings) -> Path:
    """Writes the report of one or more evaluations, with no refit, and returns the path of its page.

    A study that has tables of its own gets its page again. With any option, it gets the standard report instead, in
    its subfolder `report`.

    Example:
        >>> report(ReportSettings(["runs/ablation"], group_by=["attention"], reference="dva", metrics=["crps"]))
    """
    # Imported here, so that the command's help does not wait for pandas.
    from pfnbench.report.build import build_report
    from pfnbench.report.document import write_document
    from pfnbench.report.stored_page import StoredPage, has_stored_page

    if len(settings.runs) == 1 and not settings.has_options and has_stored_page(Path(settings.runs[0]).expanduser()):
        page = StoredPage(Path(settings.runs[0]).expanduser())
        out = Path(settings.out or page.out).expanduser()
        return write_document(page.title, page.sections(), out, settings.logger, out.resolve().name)
    return build_report(settings)
