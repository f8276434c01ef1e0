"""What a report is made of, and how it is written: HTML, Markdown, LaTeX, CSV, PNG, PDF, the terminal and W&B."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import matplotlib
import pandas as pd
from jinja2 import Environment, FileSystemLoader
from matplotlib.figure import Figure

from pfnbench.report.tables import Table
from pfnbench.report.tracking import log_report
from pfnbench.runs.folder import write_atomically
from pfnbench.settings.base import LoggerSettings
from pfnbench.tables.writing import write_csv

__all__ = ["Picture", "Section", "Table"]


@dataclass(frozen=True)
class Picture:
    """A figure of a report.

    Attributes:
        name: Becomes a file name, so it is never a user's text.
        caption: A sentence, shown above the figure.
        figure: A Matplotlib figure, which is written as PNG and PDF; or the content of a PNG file.

    Example:
        Picture("losses", "The loss at each step.", figure)
    """

    name: str
    caption: str
    figure: Figure | bytes

    def render(self, form: str) -> bytes:
        if isinstance(self.figure, bytes):
            return self.figure
        buffer = io.BytesIO()
        # TrueType, since publishers refuse Matplotlib's Type 3 fonts.
        with matplotlib.rc_context({"pdf.fonttype": 42}):
            self.figure.savefig(
                buffer, format=form, dpi=130, metadata={"CreationDate": None} if form == "pdf" else None
            )
        return buffer.getvalue()


Items = list[Table | Picture | str]


@dataclass(frozen=True)
class Section:
    """A heading of a report, and what follows it. Text becomes a paragraph, and a section with no items is left out.

    Example:
        Section("Time", ["On one thread.", Table("slowest", "The slowest fit.", frame)])
    """

    title: str
    items: Sequence[Table | Picture | str] = field(default_factory=list)


def write_document(
    title: str,
    sections: Sequence[Section],
    out: Path,
    logger: LoggerSettings,
    group: str,
    cells: pd.DataFrame | None = None,
) -> Path:
    """Writes the page, tables/ and figures/ into `out`. `group` is the W&B group, and `cells` go to W&B as a table."""
    sections = [section for section in sections if section.items]
    tables = [item for section in sections for item in section.items if isinstance(item, Table)]
    pictures = [item for section in sections for item in section.items if isinstance(item, Picture)]
    for table in tables:
        write_csv(table.flat, out / "tables" / f"{table.name}.csv", digits=6)
        write_atomically(out / "tables" / f"{table.name}.md", table.markdown())
        write_atomically(out / "tables" / f"{table.name}.tex", table.latex())
        if table.headline:
            table.print()
    images = {}
    for picture in pictures:
        png = picture.render("png")
        images[picture.name] = base64.b64encode(png).decode()
        write_atomically(out / "figures" / f"{picture.name}.png", png)
        if isinstance(picture.figure, Figure):
            # The layout is settled by now, and finding it again would take as long as drawing.
            picture.figure.set_layout_engine("none")
            write_atomically(out / "figures" / f"{picture.name}.pdf", picture.render("pdf"))
    template = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True).get_template("page.html")
    write_atomically(out / "report.html", template.render(title=title, sections=sections, images=images))
    log_report(logger, out, group, title, {table.name: table.flat for table in tables}, list(images), cells)
    print(f"Report: {out / 'report.html'}")
    return out / "report.html"
