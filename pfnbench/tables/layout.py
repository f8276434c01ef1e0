"""Finding the table in the rows of a CSV file or a sheet: below its title, and without spacers or margins."""

import itertools
import math
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

# A line's number and its cells. A blank line has no cells.
Row = tuple[int, Sequence[Any]]
HEAD_ROWS = 50
CHUNK_CELLS = 500_000
TOTALS = ("total", "totals", "grand total", "sum")


@dataclass(frozen=True)
class Request:
    """What the caller knows of a file, and needs from it.

    Attributes:
        names: Columns to expect. They pick the sheet and the header, and match in any letter case.
        categories: Columns in which `NA` is a name, not a missing value.
        encoding: Of a text file.
        every_row: Refuse a row that may or may not be one, as skipping it could shift the rows below.
        max_rows, max_columns, max_cells: Stop as soon as the table is seen to be larger.
    """

    names: Collection[str] = ()
    categories: Collection[str] = ()
    encoding: str = "utf-8"
    every_row: bool = False
    max_rows: float = math.inf
    max_columns: float = math.inf
    max_cells: float = math.inf

    def check_size(self, rows: int, columns: int) -> None:
        if columns > self.max_columns or rows > self.max_rows or rows * columns > self.max_cells:
            raise TooLargeError(rows, columns)

    def renamed(self, names: Sequence[str]) -> list[str]:
        """A file's column names, with those that differ from an expected one only in spelling replaced by it."""
        absent = {_folded(name): name for name in set(self.names) - set(names)}
        return [name if name in self.names else absent.pop(_folded(name), name) for name in names]


class TooLargeError(Exception):
    """The table has at least so many rows and columns."""

    def __init__(self, rows: int, columns: int) -> None:
        super().__init__(f"The table has at least {rows:,} rows and {columns:,} columns.")
        self.rows, self.columns = rows, columns


def _folded(name: Any) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def _is_blank(cell: Any) -> bool:
    return isinstance(cell, str) and not cell.strip()


def filled(cells: Sequence[Any]) -> int:
    return len(cells) - sum(map(_is_blank, cells))


def names_found(cells: Iterable[Any], request: Request) -> int:
    return len(set(map(_folded, request.names)).intersection(map(_folded, cells)))


def _find_header(head: list[Row], request: Request) -> Row:
    """The row with the expected names, or else the first that is about as full as the data. Above it lie titles."""
    fullest = max((filled(cells) for _, cells in head), default=0)
    if not fullest:
        raise ValueError("the file is empty.")
    widths = pd.Series([len(cells) for _, cells in head if filled(cells)])
    width = widths.mode().max()
    enough = min(2, width, fullest) if fullest < 6 else fullest * 2 // 3
    candidates = [row for row in head if filled(row[1]) >= enough and len(row[1]) >= width]
    found = [names_found(cells, request) * (len(cells) >= width - 1) for _, cells in head]
    # A name that several rows hold may just be a value.
    if max(found) and found.count(max(found)) == 1:
        return head[found.index(max(found))]
    if not candidates:
        raise ValueError("no header row was found.")
    return candidates[0]


def _data_rows(rows: Iterator[Row], header: Row, request: Request) -> Iterator[Row]:
    header_line, names = header
    width, blank_lines = max(place for place, name in enumerate(names, 1) if not _is_blank(name)), list[int]()
    for line, cells in rows:
        if len(cells) == len(names) and not _is_blank(cells[0]) and cells[0] != names[0] and not blank_lines:
            yield line, cells
            continue
        if len(names) == 1 and not filled(cells):
            # In a file of one column, a blank line is how a missing value looks, unless no value follows.
            blank_lines.append(line)
            if not cells:
                continue
        elif not filled(cells):
            if request.every_row and len(cells) > 1:
                raise ValueError(_may_be_a_row(line))
            continue
        yield from ((blank, [""]) for blank in blank_lines)
        blank_lines = []
        if len(cells) < width or filled(cells[len(names) :]):
            raise ValueError(
                f"line {line} has {len(cells)} fields, but the header on line {header_line} has {len(names)}."
            )
        if list(map(_folded, cells)) == list(map(_folded, names)):
            raise ValueError(f"line {line} repeats the header. Remove it.")
        if filled(cells):
            yield line, [*cells, *[""] * len(names)][: len(names)]
    if blank_lines and request.every_row:
        raise ValueError(_may_be_a_row(blank_lines[0]))


def _may_be_a_row(line: int) -> str:
    return (
        f"line {line} has only empty cells. Remove it if it is a spacer, or write NA in a cell if it is a row whose "
        "values are all missing."
    )


def _refuse_totals(table: pd.DataFrame) -> None:
    for _, column in table.iloc[:, :2].items():
        label = _folded(column.iloc[-1]).strip(" :")
        if label in TOTALS and (column == column.iloc[-1]).sum() == 1:
            raise ValueError(f"line {table.index[-1]} looks like a row of totals. Remove it.")


def find_table(rows: Iterable[Row], request: Request, dtype: Any) -> pd.DataFrame:
    """The table's cells as they are, indexed by line. Rows are taken a chunk at a time, and kept as `dtype`."""
    rows = iter(rows)
    first = next((row for row in rows if filled(row[1])), (0, []))
    request.check_size(0, filled(first[1]))
    head = [first, *itertools.islice(rows, HEAD_ROWS)]
    header = _find_header(head, request)
    names = [unicodedata.normalize("NFC", str(name).strip()) for name in header[1]]
    data = _data_rows(itertools.chain((row for row in head if row[0] > header[0]), rows), header, request)
    chunks, lines = [], []
    while chunk := list(itertools.islice(data, 1 + CHUNK_CELLS // len(names))):
        lines += [line for line, _ in chunk]
        request.check_size(len(lines), filled(names))
        chunks.append(pd.DataFrame([cells for _, cells in chunk], dtype=object).astype(dtype))
    if not chunks:
        raise ValueError("there are no rows below the header.")
    table = pd.concat(chunks).set_axis(pd.Index(np.array(lines), name="line"))
    _refuse_totals(table)
    if request.every_row and len(names) > 1 and not "".join(map(str, table.iloc[0])).strip("-–—= "):
        raise ValueError(f"line {lines[0]} has only dashes. Remove it, or write NA in a cell if it is a row.")
    # A column without a name is a saved index, or a spreadsheet's empty margin.
    kept = [place for place, name in enumerate(names) if name or (place and filled(table[place].tolist()))]
    return table[kept].set_axis([names[place] or f"column {place + 1}" for place in kept], axis=1)
