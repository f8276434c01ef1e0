"""CSV files: their delimiter, and the quotation marks that would lose rows or a name."""

import csv
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import IO

import pandas as pd

from pfnbench.tables.layout import Request, Row, filled, find_table

DELIMITERS = ",;\t|"
SAMPLE_CHARACTERS = 200_000
# The csv module does not say which cells were quoted, so a quoted NA carries this invisible mark through it.
QUOTED_NA = "NA\u2060"


def _rows(lines: Iterable[str], delimiter: str, strict: bool) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            if strict and reader.line_num > line:
                _refuse_ditto_marks(line, cells, delimiter)
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise ValueError(f"line {line}: {error}. Look for an unbalanced quotation mark.") from None


def _refuse_ditto_marks(line: int, cells: list[str], delimiter: str) -> None:
    """Two stray quotation marks make one cell of the rows between them. It has each row's delimiters in it."""
    for cell in cells:
        breaks = len(f".{cell}.".splitlines()) - 1
        lone_mark = cell.strip(" ")[:1] in (delimiter, "\r", "\n") or cell.strip(" ")[-1:] in (delimiter, "\r", "\n")
        evenly = (
            len(cells) > 2
            and breaks > 1
            and {part.count(delimiter) for part in cell.splitlines()[1:-1]} == {len(cells) - 1}
        )
        if breaks and cell.count(delimiter) == breaks * (len(cells) - 1) and (lone_mark or evenly):
            raise ValueError(
                f"line {line} has a quotation mark that joins it to line {line + breaks}. If it is a ditto mark, "
                "write the value out."
            )


def _delimiter(sample: list[str]) -> str:
    """The one under which most rows agree on a width above one."""
    fits = []
    for delimiter in DELIMITERS:
        widths = Counter(len(cells) for _, cells in _rows(sample, delimiter, strict=False) if filled(cells))
        width = max(widths, key=lambda size: (widths[size], size), default=1)
        # A lone column of decimal commas has two fields in each row, but one in its header.
        first = next((cells for _, cells in _rows(sample, delimiter, strict=False) if filled(cells)), [])
        decimals = width == 2 and len(first) == 1 and delimiter == "," and _all_digits(sample[1:])
        # On a tie the comma loses: it is then the decimal mark.
        fits.append((width > 1 and not decimals, widths[width], delimiter != ",", delimiter))
    several, _, _, delimiter = max(fits)
    return delimiter if several else ";"


def _all_digits(lines: list[str]) -> bool:
    return not any(character.isalpha() for line in lines[:2] for character in line)


def read_delimited(file: IO[str], request: Request) -> tuple[pd.DataFrame, str]:
    """The cells as text, and the delimiter."""
    sample = file.readlines(SAMPLE_CHARACTERS) or [""]
    sample[0] = sample[0].removeprefix("\ufeff")
    if "\0" in sample[0]:
        raise UnicodeError
    if sample[0].lower().startswith("sep="):
        sample[0] = "\n"
    delimiter = _delimiter(sample)
    lines = (line.replace('"NA"', f'"{QUOTED_NA}"') for line in itertools.chain(sample, file))
    table = find_table(_rows(lines, delimiter, strict=True), request, pd.StringDtype("pyarrow"))
    return table.rename(columns=lambda name: name.replace(QUOTED_NA, "NA")), delimiter
