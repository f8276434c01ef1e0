"""What a report is made of, and how it is written: HTML, Markdown, LaTeX, CSV, PNG, PDF, the terminal and W&B."""

import base64
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, FileSystemLoader
from matplotlib.figure import Figure
from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from pfnbench.runs.folder import write_atomically
from pfnbench.runs.tracking import wandb_run
from pfnbench.tables.writing import write_csv

LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "²": r"$^2$", "±": r"$\pm$", "×": r"$\times$"},
    **{"≤": r"$\le$", "≥": r"$\ge$", "–": "--"},
}


def show(value: Any) -> str:
    if isinstance(value, float | np.floating):
        value = float(value)
        if np.isnan(value):
            return ""
        if value == 0 or 100 <= abs(value) < 1e6:
            return f"{value:.0f}"
        return f"{value:.3f}" if 0.01 <= abs(value) < 100 else f"{value:.2e}"
    return "" if value is None or value is pd.NA else " ".join(str(value).split())


@dataclass(frozen=True)
class Table:
    """`name` becomes a file name, so it is never a user's text. A `headline` table also goes to the terminal."""

    name: str
    caption: str
    frame: pd.DataFrame
    headline: bool = False

    @property
    def flat(self) -> pd.DataFrame:
        return (self.frame.reset_index() if any(self.frame.index.names) else self.frame).rename(columns=str)

    @property
    def cells(self) -> list[list[str]]:
        """The header, then the rows, as text."""
        return [list(self.flat.columns), *([show(value) for value in row] for row in self.flat.itertuples(index=False))]

    @property
    def numeric(self) -> list[bool]:
        return [pd.api.types.is_numeric_dtype(dtype) for dtype in self.flat.dtypes]

    def markdown(self) -> str:
        def escape(text: str) -> str:
            return re.sub(r"([\\|<>*`\[\]&]|\b_|_\b)", r"\\\1", text)

        header, *rows = (f"| {' | '.join(map(escape, row))} |" for row in self.cells)
        rule = "|" + "|".join("--:" if numeric else "---" for numeric in self.numeric) + "|"
        return "\n".join([escape(self.caption), "", header, rule, *rows, ""])

    def latex(self) -> str:
        header, *rows = (
            " & ".join(cell.translate(str.maketrans(LATEX)) for cell in row) + r" \\" for row in self.cells
        )
        begin = r"\begin{tabular}{" + "".join("r" if numeric else "l" for numeric in self.numeric) + "}"
        return "\n".join([begin, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""])

    def print(self) -> None:
        header, *rows = self.cells
        table = RichTable(box=box.SIMPLE_HEAD, pad_edge=False)
        for name, numeric in zip(header, self.numeric, strict=True):
            table.add_column(Text(name), justify="right" if numeric else "left", overflow="fold")
        for row in rows:
            table.add_row(*map(Text, row))
        console = Console()
        console.width = console.width if console.is_terminal else 160
        console.print(Text(self.caption, "bold"), table)


@dataclass(frozen=True)
class Picture:
    name: str
    caption: str
    figure: Figure

    def render(self, form: str) -> bytes:
        buffer = io.BytesIO()
        self.figure.savefig(buffer, format=form, dpi=130, metadata={"CreationDate": None} if form == "pdf" else None)
        return buffer.getvalue()


@dataclass(frozen=True)
class Section:
    title: str
    items: Sequence[Table | Picture | str] = field(default_factory=list)


def write_document(title: str, sections: Sequence[Section], out: Path, logger: Mapping[str, Any], group: str) -> Path:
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
        write_atomically(out / "figures" / f"{picture.name}.pdf", picture.render("pdf"))
    template = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True).get_template("page.html")
    write_atomically(out / "report.html", template.render(title=title, sections=sections, images=images))

    with wandb_run(logger, out, "report", {"title": title}, group) as run:
        if run:
            import wandb

            for table in tables:
                frame = table.flat.astype(
                    {name: str for name, numeric in zip(table.flat, table.numeric, strict=True) if not numeric}
                )
                run.log({f"tables/{table.name}": wandb.Table(dataframe=frame)})
                if table.headline and table.frame.index.name == "method":
                    run.summary.update(
                        {f"{table.name}/{entry}": score for entry, score in table.frame.iloc[:, 0].items()}
                    )
            run.log(
                {f"figures/{item.name}": wandb.Image(str(out / "figures" / f"{item.name}.png")) for item in pictures}
            )
    print(f"Report: {out / 'report.html'}")
    return out / "report.html"
