"""CSV that a spreadsheet can open without running anything."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from pfnbench.runs.folder import write_atomically

FORMULA = re.compile(r"'*[=+\-@\t\r]")
NUMBER = re.compile(r"[+-]?\d+(\.\d*)?([eE][+-]?\d+)?")


def _as_text(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) and not NUMBER.fullmatch(value) else value


def restore_text(value: Any) -> Any:
    """Undoes the apostrophe that `write_csv` puts before text that looks like a formula."""
    return value[1:] if isinstance(value, str) and value.startswith("'") and FORMULA.match(value) else value


def write_csv(frame: pd.DataFrame, path: Path, digits: int | None = None) -> None:
    safe = frame.apply(lambda column: column if pd.api.types.is_numeric_dtype(column) else column.map(_as_text))
    text = safe.rename(columns=_as_text).to_csv(
        index=False, lineterminator="\n", float_format=digits and f"%.{digits}g"
    )
    write_atomically(path, text)
