"""Tables to files, in their suffix's format. Text stays text, so a spreadsheet runs nothing on opening one."""

import io
import re
from pathlib import Path
from typing import Any

import arff
import pandas as pd

from pfnbench.runs.folder import write_atomically
from pfnbench.tables.reading import EXCEL, PARQUET, format_suffix

FORMULA = re.compile(r"'*[=+\-@\t\r]")
NUMBER = re.compile(r"[+-]?\d+(\.\d*)?([eE][+-]?\d+)?")
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zip": "zip"}
# Plain CSV under one of these suffixes would be a file that nothing opens.
NOT_WRITTEN = (*EXCEL[1:], ".json", ".jsonl", ".feather", ".arrow", ".pkl", ".npy", ".h5", ".zst", ".tar", ".7z")
SHEET_ROWS = 1_048_575


def _as_text(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) and not NUMBER.fullmatch(value) else value


def restore_text(value: Any) -> Any:
    """Undoes the apostrophe that `write_csv` puts before text that looks like a formula."""
    return value[1:] if isinstance(value, str) and value.startswith("'") and FORMULA.match(value) else value


def _without_formulas(frame: pd.DataFrame) -> pd.DataFrame:
    safe = frame.apply(lambda column: column if pd.api.types.is_numeric_dtype(column) else column.map(_as_text))
    return safe.rename(columns=_as_text)


def write_csv(frame: pd.DataFrame, path: Path, digits: int | None = None) -> None:
    text = _without_formulas(frame).to_csv(index=False, lineterminator="\n", float_format=digits and f"%.{digits}g")
    write_atomically(path, text)


def _write_excel(frame: pd.DataFrame, file: io.BytesIO) -> None:
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    def storable(cell: Any) -> Any:
        if isinstance(cell, str):
            return ILLEGAL_CHARACTERS_RE.sub("", cell)
        return cell.isoformat() if getattr(cell, "tzinfo", None) else cell

    with pd.ExcelWriter(file, engine="openpyxl") as book:
        frame.map(storable).rename(columns=storable).to_excel(book, index=False)
        for row in book.book.active.iter_rows():
            for cell in row:
                # openpyxl takes any text that starts with = for a formula.
                cell.data_type = "s" if cell.data_type in "fe" else cell.data_type


def _as_arff(frame: pd.DataFrame) -> bytes:
    attributes = [(name, "REAL" if column.dtype.kind in "iuf" else "STRING") for name, column in frame.items()]
    rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    return arff.dumps({"relation": "predictions", "attributes": attributes, "data": rows}).encode()


def check_writable(path: Path, rows: int = 0) -> None:
    """For a refusal before the work, rather than after it."""
    suffix = format_suffix(path)
    compressed_binary = path.suffix.lower() in COMPRESSIONS and suffix in (*PARQUET, *EXCEL, ".arff")
    if suffix in NOT_WRITTEN or compressed_binary:
        raise ValueError(f"{path}: write .csv or .tsv, which may be compressed, or .parquet, .xlsx or .arff.")
    if suffix == ".xlsx" and rows > SHEET_ROWS:
        raise ValueError(f"{path}: a sheet holds {SHEET_ROWS:,} rows, not {rows:,}. Write .csv or .parquet.")


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """A file is replaced whole or not at all. A link, a pipe or a device is written through."""
    check_writable(path, len(frame))
    file, suffix = io.BytesIO(), format_suffix(path)
    if suffix in PARQUET:
        # Parquet has no column of mixed types, as a spreadsheet does.
        mixed = [name for name, column in frame.items() if "mixed" in pd.api.types.infer_dtype(column)]
        frame.astype(dict.fromkeys(mixed, "string")).to_parquet(file, index=False)
    elif suffix == ".xlsx":
        _write_excel(frame, file)
    elif suffix == ".arff":
        file.write(_as_arff(frame))
    else:
        method = COMPRESSIONS.get(path.suffix.lower())
        compression = {"method": method} | ({"archive_name": path.stem} if method == "zip" else {})
        separator = "\t" if suffix == ".tsv" else ","
        _without_formulas(frame).to_csv(file, sep=separator, index=False, lineterminator="\n", compression=compression)
    # /dev/stdout leads to whatever the shell has opened, which must not be swapped for another file.
    if path.exists() and (not path.is_file() or str(path).startswith(("/dev/std", "/dev/fd/"))):
        with path.open("ab") as stream:
            stream.write(file.getvalue())
    else:
        write_atomically(path.resolve(), file.getvalue())
