"""A table's target: finding it, and telling classes from quantities."""

import difflib
import logging
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from pfnbench.tables import parsing
from pfnbench.tables.reading import read_table

KINDS = ("classification", "regression")
MAX_INTEGER_CLASSES = 10
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Labelled:
    x: pd.DataFrame
    y: pd.Series
    kind: str


def guess_kind(y: pd.Series) -> str:
    """Text, two values, or a few whole numbers that each recur, are classes."""
    if not pd.api.types.is_numeric_dtype(y) or pd.api.types.is_bool_dtype(y):
        return "classification"
    values = y.unique()
    few_whole = len(values) <= min(MAX_INTEGER_CLASSES, len(y) / 2) and all(value % 1 == 0 for value in values)
    return "classification" if len(values) == 2 or few_whole else "regression"


def read_labelled(
    path: Path, target: str, kind: str | None = None, categorical: Collection[str] = (), decimal: str | None = None
) -> Labelled:
    """Rows without a usable target are left out, and counted in a message."""
    if kind not in (None, *KINDS):
        raise ValueError(f"The kind of task is classification or regression; got {kind!r}.")
    frame = read_table(path, [*categorical, target] if kind == "classification" else categorical, decimal)
    if target not in frame:
        close = difflib.get_close_matches(target, list(frame), 3, 0.5) or list(frame)[:10]
        raise ValueError(f"{path} has no column {target!r}. It has {', '.join(map(repr, close))}.")
    y = frame.pop(target)
    if frame.shape[1] == 0:
        raise ValueError(f"{path} has no column besides the target.")
    if kind == "regression" and not pd.api.types.is_numeric_dtype(y):
        y = parsing.to_numbers(parsing.clean(y), decimal or ".", required=True)
    usable = y.notna() & ~y.isin([np.inf, -np.inf])
    if not usable.any():
        raise ValueError(f"{path}: column {target!r} has no values.")
    if not usable.all():
        log.warning("%s: left out %d rows whose target is missing or infinite.", path, (~usable).sum())
    y = y[usable]
    if kind is None and guess_kind(y) == "classification" and y.dtype == float and "decimal" in frame.attrs:
        # Labels come back as they were written: TRUE or 01, not 1.0.
        y, kind = read_table(path, [*categorical, target], decimal)[target][usable], "classification"
    kind = kind or guess_kind(y)
    return Labelled(frame[usable], y.astype(float) if kind == "regression" else y.astype(object).infer_objects(), kind)
