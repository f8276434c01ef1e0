"""Any table to a float64 matrix. Each column's type is fixed at fit, and values are matched by value."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api import types
from sklearn.base import BaseEstimator, TransformerMixin

from pfnbench.tables import parsing

EPOCH = pd.Timestamp(0, tz="UTC")
NUMBER_LIKE = ("floating", "integer", "mixed-integer-float", "boolean", "decimal", "empty")


def _category_key(value: Any) -> str:
    """1, 1.0 and "1" are one category."""
    if isinstance(value, Real) and not isinstance(value, bool) and float(value).is_integer():
        return str(int(value))  # type: ignore[call-overload]
    return str(value).strip()


def _category_keys(column: pd.Series) -> pd.Series:
    # A categorical column maps its categories, not its cells.
    cells = column if isinstance(column.dtype, pd.CategoricalDtype) else column.astype(object)
    return parsing.clean(cells.map(_category_key, na_action="ignore"))


def _native_numbers(column: pd.Series) -> np.ndarray | None:
    """The column as floats if it needs no parsing. Dates and durations become days."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    content = types.infer_dtype(column, skipna=True)
    if content == "complex":
        raise ValueError(f"Complex data not supported (column {column.name!r}).")
    if types.is_numeric_dtype(column) or content in NUMBER_LIKE:
        return (
            column.to_numpy(float, na_value=np.nan)
            if column.dtype != object
            else column.where(column.notna(), np.nan).to_numpy(float)
        )
    if content in ("datetime64", "datetime", "date"):
        column = pd.to_datetime(column.astype(object), utc=True) - EPOCH
    elif content not in ("timedelta64", "timedelta"):
        return None
    return (pd.to_timedelta(column) / pd.Timedelta(days=1)).to_numpy(float, na_value=np.nan)


@dataclass(frozen=True)
class Column:
    type: Literal["number", "category", "empty"]
    categories: tuple[str, ...] = ()
    date_format: str | None = None

    @classmethod
    def fit(cls, column: pd.Series) -> "Column":
        if column.isna().all():
            return cls("empty")
        if not isinstance(column.dtype, pd.CategoricalDtype):
            if _native_numbers(column) is not None:
                return cls("number")
            text = parsing.clean(column)
            if dates := parsing.to_dates(text):
                return cls("number", date_format=dates[1])
            if parsing.to_numbers(text, ".") is not None:
                return cls("number" if text.notna().any() else "empty")
        return cls("category", tuple(sorted(_category_keys(column).dropna().unique())))

    def encode(self, column: pd.Series) -> np.ndarray:
        if self.type == "empty":
            return np.full(len(column), np.nan)
        if self.type == "category":
            codes = pd.Index(self.categories, dtype=object).get_indexer(_category_keys(column))
            return np.where(codes < 0, np.nan, codes)
        numbers = _native_numbers(column)
        if numbers is None:
            text = parsing.clean(column)
            dates = parsing.to_dates(text, self.date_format)
            numbers = _native_numbers(dates[0] if dates else parsing.to_numbers(text, ".", required=True))
        assert numbers is not None
        return np.where(np.isfinite(numbers), numbers, np.nan)


def _all_floats(table: pd.DataFrame) -> bool:
    """Such a table is handled whole, which is many times faster than a column at a time."""
    return all(isinstance(dtype, np.dtype) and dtype.kind == "f" for dtype in table.dtypes)


class TableEncoder(TransformerMixin, BaseEstimator):
    """Categories become codes. Missing, infinite and unseen values become NaN."""

    def fit(self, X: Any, y: Any = None) -> "TableEncoder":
        table = pd.DataFrame(X)
        if _all_floats(table):
            self.columns_ = [Column("empty" if empty else "number") for empty in table.isna().all()]
        else:
            self.columns_ = [Column.fit(column) for _, column in table.items()]
        self.categorical_ = np.array([column.type == "category" for column in self.columns_])
        return self

    def transform(self, X: Any) -> np.ndarray:
        table = pd.DataFrame(X)
        if _all_floats(table) and [column.type for column in self.columns_] == ["number"] * table.shape[1]:
            numbers = np.ascontiguousarray(table, float)
            return np.where(np.isfinite(numbers), numbers, np.nan)
        pairs = zip(self.columns_, table.items(), strict=True)
        return np.column_stack([column.encode(values) for column, (_, values) in pairs])
