"""CSV and Parquet files, as people save them."""

import csv
import io
import logging
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pyarrow

from pfnbench.tables import parsing

DELIMITERS = ",;\t|"
TOTALS = ("total", "totals", "grand total", "sum")
SAMPLE_CHARACTERS = 200_000
log = logging.getLogger(__name__)


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


def _records(text: str, delimiter: str, strict: bool) -> dict[int, list[str]]:
    """The rows, by line number."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict)
    try:
        numbered = [(reader.line_num, row) for row in reader]
        return {line: row for line, row in numbered if row}
    except csv.Error as error:
        if strict:
            raise ValueError(f"line {reader.line_num}: {error}. Look for an unbalanced quotation mark.") from None
        return {}


def _only_delimiters(row: list[str]) -> bool:
    return len(row) > 1 and not "".join(row).strip()


def _layout(text: str) -> tuple[str, int]:
    """The delimiter under which most rows agree on a width above one, and that width."""
    fits = []
    for delimiter in DELIMITERS:
        rows = _records(text[:SAMPLE_CHARACTERS], delimiter, strict=False).values()
        widths = Counter(len(row) for row in rows if not _only_delimiters(row))
        width = max(widths, key=lambda size: (widths[size], size), default=1)
        # On a tie the comma loses: it is then the decimal mark.
        fits.append((width > 1, widths[width], delimiter != ",", delimiter, width))
    several, _, _, delimiter, width = max(fits)
    return (delimiter, width) if several else (";", 1)


def _split_header(records: dict[int, list[str]], width: int) -> tuple[list[str], dict[int, list[str]]]:
    """The header is the first row that is about as full as the data; above it lie titles."""
    filled = {line: sum(bool(cell.strip()) for cell in row) for line, row in records.items()}
    enough = min(2, width) if max(filled.values()) < 6 else max(filled.values()) * 2 // 3
    first = next((line for line, row in records.items() if filled[line] >= enough and len(row) >= width), None)
    if first is None:
        raise ValueError("no header row was found.")
    header = [name.strip() for name in records[first]]
    rows = {line: row for line, row in records.items() if line > first and (filled[line] or width == 1)}
    for line, row in rows.items():
        if len(row) < width or any(cell.strip() for cell in row[len(header) :]):
            raise ValueError(f"line {line} has {len(row)} fields, but the header on line {first} has {len(header)}.")
        if [cell.strip() for cell in row] == header:
            raise ValueError(f"line {line} repeats the header. Remove it.")
    labels = [next((cell for cell in row if cell.strip()), "").strip(" :").lower() for row in rows.values()]
    if labels and labels[-1] in TOTALS and labels.count(labels[-1]) == 1:
        raise ValueError(f"line {max(rows)} looks like a row of totals. Remove it.")
    return header, {line: (row + [""] * len(header))[: len(header)] for line, row in rows.items()}


def _read_text(path: Path, keep_places: bool = False) -> tuple[pd.DataFrame, str]:
    """`keep_places` refuses a row of empty cells among the data, since skipping it would shift the rows below."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError("this is not UTF-8 text. Save it as 'CSV UTF-8', or as Parquet.") from None
    if "\0" in text:
        raise ValueError("this is not UTF-8 text (it holds NUL bytes). Save it as 'CSV UTF-8', or as Parquet.")
    if text.lower().startswith("sep="):
        text = text[text.find("\n") :]
    delimiter, width = _layout(text)
    everything = _records(text, delimiter, strict=True)
    records = {line: row for line, row in everything.items() if not _only_delimiters(row)}
    if not records:
        raise ValueError("the file is empty.")
    header, rows = _split_header(records, width)
    if not rows:
        raise ValueError("there are no rows below the header.")
    if keep_places:
        first_line, last_line = min(rows), max(rows)
        header_line = max(line for line, row in records.items() if line < first_line and "".join(row).strip())
        if gaps := [line for line in everything.keys() - records.keys() if header_line < line < last_line]:
            raise ValueError(
                f"line {min(gaps)} has only empty cells. Remove it if it is a spacer, or write NA in a cell if it is "
                "a row whose values are all missing."
            )
    frame = pd.DataFrame(list(rows.values()), pd.Index(rows, name="line"), header, dtype=object)
    # Unnamed columns are a saved index, or a spreadsheet's empty margin.
    margins = [
        not name and (place == 0 or not "".join(frame.iloc[:, place]).strip()) for place, name in enumerate(header)
    ]
    frame.columns = [name or f"column {place + 1}" for place, name in enumerate(header)]
    frame = frame.loc[:, [not margin for margin in margins]]
    if frame.columns.has_duplicates:
        raise ValueError(
            f"two columns are named {frame.columns[frame.columns.duplicated()][0]!r}. Is the first row a header?"
        )
    return frame.apply(parsing.clean), delimiter


def _typed(
    column: pd.Series, decimal: str | None, date_format: str | None, numeric: bool
) -> tuple[pd.Series, str | None]:
    if dates := parsing.to_dates(column, date_format):
        return dates
    numbers = parsing.to_numbers(column, decimal, required=numeric)
    if date_format and numbers is not None and numbers.notna().any():
        raise parsing.AmbiguousColumnError(
            column, column[numbers.notna()].iloc[0], "is a number, but the column holds dates. Write it as 2024-02-01."
        )
    if (
        numbers is None
        and 2 * column.map(lambda value: parsing.number(value, "."), na_action="ignore").count() > column.count()
    ):
        log.warning("Column %r mixes numbers and text, so it is read as categories.", column.name)
    return (column.astype("category") if numbers is None else numbers), None


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    if not path.is_file():
        raise FileNotFoundError(f"No such file: {path}")
    try:
        yield
    except (ValueError, pyarrow.ArrowException) as error:
        raise ValueError(f"{path}: {error}") from None


def read_text_table(path: Path) -> pd.DataFrame:
    """A CSV with every cell left as text."""
    with _naming(path):
        return _read_text(path)[0]


def read_table(
    path: Path, categorical: Collection[str] = (), decimal: str | None = None, like: pd.DataFrame | None = None
) -> pd.DataFrame:
    """A table with typed columns. A CSV's rows are indexed by line number.

    `like` is the training table: its categories stay categories here, and it settles how numbers and dates are written.
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"The decimal mark is '.' or ','; got {decimal!r}.")
    with _naming(path):
        if is_parquet(path):
            frame = pd.read_parquet(path).rename(columns=str).reset_index(drop=True)
            return frame.astype({name: "category" for name in categorical if name in frame})
        frame, delimiter = _read_text(path, keep_places=like is not None)
        as_text, known = set(categorical), {}
        if like is not None:
            as_text |= set(frame) - set(like.select_dtypes(exclude="category").dropna(axis=1, how="all"))
            known = like.attrs
        marks = {parsing.decimal_mark(frame[name]) for name in frame if name not in as_text} - {None}
        usual = known.get("decimal") or ("." if delimiter == "," else None)
        decimal = decimal or (marks.pop() if len(marks) == 1 else usual)
        columns, date_formats = {}, {}
        for name, column in frame.items():
            if name in as_text:
                columns[name] = column.astype("category")
            else:
                date_format = known.get("date_formats", {}).get(name)
                columns[name], date_formats[name] = _typed(column, decimal, date_format, like is not None)
    frame = pd.DataFrame(columns)
    frame.attrs = {"decimal": decimal, "date_formats": date_formats}
    return frame
