"""Any table in memory as a pandas frame with its own names and types."""

from collections.abc import Hashable, Sequence
from typing import Any

import narwhals.stable.v2 as narwhals
import numpy as np
import pandas as pd
from scipy import sparse


def as_frame(table: Any) -> pd.DataFrame | None:
    """A pandas, polars or Arrow table, or any other that Narwhals knows; None for an array or a list."""
    if isinstance(table, pd.DataFrame):
        return table
    frame = narwhals.from_native(table, pass_through=True)
    if isinstance(frame, narwhals.LazyFrame):
        frame = frame.collect()
    return frame.to_pandas() if isinstance(frame, narwhals.DataFrame) else None


def as_table(table: Any) -> pd.DataFrame:
    """Also arrays, sparse matrices and lists of rows, whose columns are numbered."""
    if (frame := as_frame(table)) is not None:
        return frame
    if sparse.issparse(table):
        return pd.DataFrame(table.toarray())
    # NumPy would turn a list's numbers into strings if any of its cells were one.
    return pd.DataFrame(np.array(table, dtype=object) if isinstance(table, list) else np.asarray(table))


def check_same_order(frame: pd.DataFrame, fitted: Sequence[Hashable]) -> None:
    """scikit-learn compares names only if they are strings. Numbers and tuples are names too."""
    known = set(fitted)
    for name, expected in zip(frame.columns, fitted, strict=True):
        if name != expected and name in known and expected in frame.columns:
            raise ValueError(
                f"Columns must be in the same order as they were in fit: {name!r} stands for {expected!r}."
            )
