"""A report's table, as text, Markdown and LaTeX."""

import re
import unicodedata
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from pfnbench.scoring.registry import Best, merit

SMALLEST_P = 0.001
GREEK = {
    letter: unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
}
LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "*": "{*}", "–": "--", "−": "$-$"}
    | {"²": r"$^2$", "±": r"$\pm$", "×": r"$\times$", "≤": r"$\le$", "≥": r"$\ge$"}
    | {letter: f"$\\{name.title() if letter.isupper() else name.lower()}$" for letter, name in GREEK.items()}
)


def show_p(p: float) -> str:
    return f"{p:.3f}" if p >= SMALLEST_P else f"< {SMALLEST_P}"


def number_format(values: Any) -> str:
    """One format for all the values, with about three digits for the middle one."""
    sizes = np.abs(np.asarray(values, float))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    if not len(sizes) or sizes.max() >= 1e7 or np.median(sizes) < 0.003:
        return ".2e" if len(sizes) else ".3f"
    return f".{np.select([np.median(sizes) < bound for bound in (0.03, 10, 100)], [4, 3, 1], 0)}f"


def show_number(value: float, form: str) -> str:
    if pd.isna(value):
        return ""
    # The `z` keeps a tiny negative number from showing as -0.000.
    return show_p(value) if form == "p" else format(value, f"z{form}").removesuffix(".")


@dataclass(frozen=True)
class Cell:
    """What one place of a table shows. `margin` is the half-width of an interval."""

    text: str
    margin: str = ""
    is_best: bool = False

    def show(self, escape: Callable[[str], str] = str, bold: str = "{}", plus_minus: str = " ± ") -> str:
        text = bold.format(escape(self.text)) if self.is_best else escape(self.text)
        return text + plus_minus + escape(self.margin) if self.margin else text


@dataclass(frozen=True)
class Table:
    """A table of a report, written as HTML, Markdown, LaTeX and CSV.

    A column named `X ±` is shown within the cells of the column `X`. The CSV file keeps them apart.

    Attributes:
        name: Becomes a file name, so it is never a user's text.
        caption: A sentence, shown above the table.
        frame: The values. An index that has a name becomes the first column.
        headline: Whether the table also goes to the terminal.
        best: For each column whose best value is bold: "high", "low" or the ideal value.
        best_by_row: Whether the columns of `best` compete within each row, in place of the rows within each column.
        formats: A column's format, such as ".0f", or "p" for p-values. By default it follows the column's values.
        csv_only: Columns that only the CSV file has.

    Example:
        Table("slowest", "The slowest fit, in seconds.", cells.groupby("method")[["fit_s"]].max(), headline=True)
    """

    name: str
    caption: str
    frame: pd.DataFrame
    headline: bool = False
    best: Mapping[Any, Best] = field(default_factory=dict)
    best_by_row: bool = False
    formats: Mapping[Any, str] = field(default_factory=dict)
    csv_only: Collection[str] = ()

    @cached_property
    def flat(self) -> pd.DataFrame:
        named = any(self.frame.index.names)
        return (self.frame.reset_index(allow_duplicates=True) if named else self.frame).rename(columns=str)

    @cached_property
    def _shown(self) -> pd.DataFrame:
        hidden = {*self.csv_only, *(f"{name} ±" for name in self.flat)}
        return self.flat.loc[:, ~self.flat.columns.isin(hidden)]

    @property
    def header(self) -> list[str]:
        return list(self._shown.columns)

    @property
    def numeric(self) -> list[bool]:
        return [dtype.kind in "iuf" for dtype in self._shown.dtypes]

    @cached_property
    def _best_places(self) -> pd.DataFrame:
        names = [name for name in self.best if name in self.frame]
        merits = pd.DataFrame({str(name): merit(self.frame[name].astype(float), self.best[name]) for name in names})
        merits = merits.T if self.best_by_row else merits
        # A value without a rival is not the best of anything.
        places = (merits == merits.max()) & (merits.count() > 1)
        return places.T if self.best_by_row else places

    def _format(self, name: str, values: pd.Series) -> str:
        if name in self.formats or name == "p":
            return self.formats.get(name, "p")
        if self.best_by_row and name in self.best:
            return number_format(self.frame[list(self.best)])
        return number_format(values) if values.dtype.kind == "f" else ".0f"

    @property
    def number_formats(self) -> dict[str, str]:
        """The format of each column that holds numbers."""
        return {str(name): self._format(str(name), own) for name, own in self.flat.items() if own.dtype.kind in "iuf"}

    def _column(self, name: str, values: pd.Series) -> list[Cell]:
        if values.dtype.kind not in "iuf":
            mixed = (show_number(one, number_format([one])) if isinstance(one, float) else one for one in values)
            return [Cell("" if text is None or text is pd.NA else " ".join(str(text).split())) for text in mixed]
        form = self._format(name, values)
        texts = np.array([show_number(value, form) for value in values], object)
        margins = [show_number(value, form) for value in self.flat.get(f"{name} ±", [np.nan] * len(values))]
        best = self._best_places[name].to_numpy() if name in self._best_places else np.zeros(len(values), bool)
        if not self.best_by_row:
            best = np.isin(texts, texts[best])
        return [Cell(*parts) for parts in zip(texts, margins, map(bool, best), strict=True)]

    @cached_property
    def rows(self) -> list[tuple[Cell, ...]]:
        return list(zip(*(self._column(name, values) for name, values in self._shown.items()), strict=True))

    @property
    def cells(self) -> list[list[str]]:
        """The header, then the rows, as plain text."""
        return [self.header, *([cell.show() for cell in row] for row in self.rows)]

    def markdown(self, with_caption: bool = True) -> str:
        def escape(text: str) -> str:
            return re.sub(r"([\\|<>*`\[\]&]|\b_|_\b)", r"\\\1", text)

        lines = [map(escape, self.header), *([cell.show(escape, "**{}**") for cell in row] for row in self.rows)]
        header, *rows = (f"| {' | '.join(line)} |" for line in lines)
        rule = "|" + "|".join("--:" if numeric else "---" for numeric in self.numeric) + "|"
        return "\n".join([*[escape(self.caption), ""] * with_caption, header, rule, *rows, ""])

    def latex(self) -> str:
        """A float that needs booktabs. With graphicx, a table that is too wide shrinks to the line."""

        def escape(text: str) -> str:
            return " ".join(text.split()).translate(LATEX)

        def show(cell: Cell, numeric: bool) -> str:
            if not numeric or not cell.text:
                return cell.show(escape)
            return "$" + cell.show(_latex_number, r"\mathbf{{{}}}", r" \pm ") + "$"

        lines = [map(escape, self.header), *(map(show, row, self.numeric) for row in self.rows)]
        header, *rows = (" & ".join(line) + r" \\" for line in lines)
        return "\n".join(
            [
                *(
                    r"\begin{table}",
                    r"\centering",
                    rf"\caption{{{escape(self.caption)}}}",
                    rf"\label{{tab:{self.name}}}",
                ),
                r"\smallskip",
                r"\providecommand{\resizebox}[3]{#3}",
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                r"\begin{tabular}{" + "".join("r" if numeric else "l" for numeric in self.numeric) + "}",
                *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}}", r"\end{table}", ""),
            ]
        )

    def print(self) -> None:
        header = [Text(name) for name in self.header]
        rows = [[Text(cell.show(), "bold" if cell.is_best else "") for cell in row] for row in self.rows]
        numeric = self.numeric
        # With a column for each of many methods, a terminal would break every word.
        if self.best_by_row and len(rows) + 1 < len(header):
            header, *rows = map(list, zip(header, *rows, strict=True))
            numeric = [place > 0 for place in range(len(header))]
        table = RichTable(box=box.SIMPLE_HEAD, pad_edge=False)
        for name, is_number in zip(header, numeric, strict=True):
            table.add_column(name, justify="right" if is_number else "left", overflow="fold")
        for row in rows:
            table.add_row(*row)
        console = Console()
        console.width = console.width if console.is_terminal else 200
        console.print(Text(self.caption, "bold"), table)


def _latex_number(text: str) -> str:
    powers = re.sub(r"e([+-]\d+)", lambda match: rf"{{\times}}10^{{{int(match[1])}}}", text)
    return powers.replace("inf", r"\infty").replace("< ", "{<}")
