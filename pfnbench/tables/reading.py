"""Files to tables of cells, by suffix: CSV (also compressed), Parquet, Excel and ARFF."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import arff
import pandas as pd
import pyarrow
from pyarrow import parquet

from pfnbench.tables.delimited import QUOTED_NA, read_delimited
from pfnbench.tables.layout import HEAD_ROWS, Request, TooLargeError, find_table, names_found
from pfnbench.tables.schema import ColumnTypes, Schema

PARQUET = (".parquet", ".pq")
EXCEL = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
DAMAGED = (
    OSError,
    EOFError,
    KeyError,  # an archive without a workbook in it
    SyntaxError,  # a workbook whose XML is broken
    pyarrow.ArrowException,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    arff.ArffException,
)


@dataclass(frozen=True)
class Source:
    """A file's table before it has a schema.

    Attributes:
        cells: Text, or the format's own types. The index counts the lines of a CSV file or a sheet, and else the rows.
        usual_decimal: The decimal mark that the file's delimiter implies, if it does.
        bare_na: For each column, the first line with an unquoted `NA`, which was taken as missing.
    """

    cells: pd.DataFrame
    usual_decimal: str | None
    bare_na: dict[str, int]


def _open_zip(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(names) != 1:
            raise ValueError(f"the archive holds {len(names)} files, not one table.")
        return archive.open(names[0])


DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zip,
}


def format_suffix(path: Path) -> str:
    """The suffix in lower case; of a compressed file, the one before."""
    return (path.with_suffix("") if path.suffix.lower() in DECOMPRESSORS else path).suffix.lower()


def _open_text(path: Path, encoding: str) -> IO[str]:
    opener = DECOMPRESSORS.get(path.suffix.lower(), lambda plain: plain.open("rb"))
    return io.TextIOWrapper(opener(path), encoding, newline="")


def _numbered(table: pd.DataFrame) -> pd.DataFrame:
    return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="row"))


def _read_parquet(path: Path, request: Request) -> pd.DataFrame:
    if path.is_file():
        size = parquet.read_metadata(path)
        request.check_size(size.num_rows, size.num_columns)
    table = pd.read_parquet(path)
    # An index with a name is a column of the user's.
    named = [name for name in table.index.names if name is not None and name not in table]
    return _numbered((table.reset_index(named) if named else table).rename(columns=str))


def _read_excel(path: Path, request: Request) -> pd.DataFrame:
    """The first sheet that holds most of the expected names."""
    with pd.ExcelFile(path, engine="openpyxl" if path.suffix.lower() in EXCEL[:2] else None) as book:

        def rows(sheet: Any, most: float) -> list[list[Any]]:
            limit = None if most == float("inf") else int(most)
            return (
                book.parse(sheet, header=None, dtype=object, na_filter=False, nrows=limit)
                .fillna("")
                .to_numpy()
                .tolist()
            )

        heads = {sheet: rows(sheet, HEAD_ROWS) for sheet in book.sheet_names}
        sheet = max(heads, key=lambda name: max((names_found(row, request) for row in heads[name]), default=-1))
        width = max(1, *map(len, heads[sheet] or [[]]))
        request.check_size(0, width)
        most = min(request.max_rows, request.max_cells / width) + HEAD_ROWS + 1
        read = rows(sheet, most)
        if len(read) + 1 > most:
            raise TooLargeError(len(read), width)
        table = find_table(enumerate(read, 1), request, object)
    return table.mask(table.eq("")).apply(lambda column: column if column.isna().all() else column.infer_objects())


def _read_arff(file: IO[str], request: Request) -> pd.DataFrame:
    # liac-arff has no date attributes; as text, the schema reads them.
    date = re.compile(r"""^(\s*@attribute\s+(?:'[^']*'|"[^"]*"|\S+)\s+)date\b.*""", re.IGNORECASE)
    content = arff.load(
        (date.sub(r"\1string", line.removeprefix("\ufeff")) for line in file), return_type=arff.DENSE_GEN
    )
    names, rows = [name for name, _ in content["attributes"]], []
    for row in content["data"]:
        rows.append(row)
        request.check_size(len(rows), len(names))
    dtypes = {
        name: pd.CategoricalDtype(kind) if isinstance(kind, list) else object if kind == "STRING" else float
        for name, kind in content["attributes"]
    }
    return _numbered(pd.DataFrame(rows, columns=names, dtype=object).astype(dtypes))


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Puts the file's name before what is wrong with it."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _read(path: Path, request: Request) -> tuple[pd.DataFrame, str | None]:
    suffix = format_suffix(path)
    if suffix in PARQUET:
        return _read_parquet(path, request), None
    if suffix in EXCEL:
        return _read_excel(path, request), None
    with _open_text(path, request.encoding) as file:
        if suffix == ".arff":
            return _read_arff(file, request), None
        table, delimiter = read_delimited(file, request)
    return table, "." if delimiter == "," else None


def read_cells(path: Path, request: Request) -> Source:
    """A file's table, by its suffix. Any suffix but Parquet's, Excel's and ARFF's is CSV."""
    if not path.exists() or (path.is_dir() and format_suffix(path) not in PARQUET):
        raise FileNotFoundError(f"No such file: {path}")
    try:
        codecs.lookup(request.encoding)
    except LookupError:
        raise ValueError(f"There is no encoding {request.encoding!r}. Common ones are cp1252 and utf-16.") from None
    with naming(path):
        try:
            table, usual_decimal = _read(path, request)
        except UnicodeError:
            raise ValueError(
                f"this is not {request.encoding.upper()} text. Name its encoding (--encoding or suite.encoding), such "
                "as cp1252 or utf-16. A file that is not CSV needs the suffix of its format."
            ) from None
        except ImportError as error:
            raise ValueError(f"{error} Or save the file as .xlsx.") from None
        except DAMAGED as error:
            reason = str(error).replace(" in line -1", "")  # liac-arff counts no lines while it streams
            raise ValueError(f"this cannot be read as a {path.suffix or 'CSV'} file: {reason}") from None
        if table.empty:
            raise ValueError("the table has no rows, or no columns.")
        table.columns = request.renamed(list(table.columns))
        if table.columns.has_duplicates:
            twice = table.columns[table.columns.duplicated()][0]
            raise ValueError(f"two columns are named {twice!r}. Is the first row a header?")
    return (
        Source(table, usual_decimal, {}) if table.index.name != "line" else _without_na(table, usual_decimal, request)
    )


def _without_na(table: pd.DataFrame, usual_decimal: str | None, request: Request) -> Source:
    """In a CSV file or a sheet, NA is missing unless it is quoted or its column is named a category."""
    columns, bare_na = dict(table.items()), {}
    for name, column in columns.items():
        if column.dtype.kind != "O":
            continue
        if name not in request.categories and (bare := column.isin(["NA", "NA ", "na", "na "])).any():
            column, bare_na[name] = column.mask(bare), bare.idxmax()
        columns[name] = column if column.dtype == object else column.str.replace(QUOTED_NA, "NA", regex=False)
    return Source(pd.DataFrame(columns), usual_decimal, bare_na)


def read_table(
    path: Path, types: ColumnTypes | None = None, decimal: str | None = None, encoding: str = "utf-8"
) -> pd.DataFrame:
    """A file's table under a schema of its own, less the columns that the schema leaves out."""
    categories = [name for name, column_type in (types or {}).items() if column_type == "category"]
    source = read_cells(path, Request(list(types or ()), categories, encoding))
    with naming(path):
        return Schema.fit(source.cells, None, types, decimal, source.usual_decimal).read(source.cells)
