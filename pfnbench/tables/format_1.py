"""The migration of encoders that were pickled in format 1.

The training rows in such a pickle are already encoded, so its columns must go on giving the same numbers: one for
each column, with dates and durations in days.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from pfnbench.tables.categories import Category
from pfnbench.tables.cells import Cells
from pfnbench.tables.dates import Date, holds_dates
from pfnbench.tables.durations import Duration
from pfnbench.tables.features import days
from pfnbench.tables.numbers import Number
from pfnbench.tables.schema import EMPTY, LeftOut, Schema

# Python's strptime put two-digit years in the century from here.
FIRST_YEAR = 1969


class Column:
    """A column as format 1 stored it: number, category or empty."""

    type: str
    categories: tuple[str, ...]
    date_format: str | None


@dataclass(frozen=True)
class NumberOrDays:
    """Format 1 did not record whether a column of numbers had been dates or durations."""

    date: Date
    written_dates: bool
    type: ClassVar[str] = "number"

    def describe(self) -> str:
        return "dates, in days" if self.written_dates else ""

    def read(self, cells: Cells, decimal: str | None = None) -> np.ndarray:
        if cells.content == "duration":
            return Duration().read(cells) / 86_400
        written = cells.content == "text" and (self.written_dates or (holds_dates(cells) and not _only_digits(cells)))
        return days(self.date.read(cells)) if written or cells.content == "date" else Number().read(cells)


def _only_digits(cells: Cells) -> bool:
    return all(value.isdigit() for value in cells.sample.plain.to_pylist())


def _column(old: Column) -> Any:
    if old.type == "number":
        reading = {"%d": ("day-first",), "%m": ("month-first",)}.get((old.date_format or "")[:2], ())
        return NumberOrDays(Date(reading, FIRST_YEAR), old.date_format is not None)
    return Category(old.categories) if old.type == "category" else LeftOut(EMPTY)


def migrated(state: dict[str, Any]) -> dict[str, Any]:
    """A `TableEncoder`'s state of format 1 as today's."""
    columns = tuple(map(_column, state["columns_"]))
    return {name: value for name, value in state.items() if name != "columns_"} | {
        "column_types": None,
        "max_columns": None,
        "schema_": Schema(tuple(range(len(columns))), columns),
        "features_": {},
        "source_columns_": np.arange(len(columns)),
        "_only_numbers": False,
    }
