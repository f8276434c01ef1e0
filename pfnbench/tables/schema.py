"""What each column of a table holds. It is decided once, from the training table, and then only applied."""

import difflib
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from pfnbench.tables.categories import FEW_LEVELS, Category, Text, holds_words
from pfnbench.tables.cells import MISSING, Cells, matches, overrule, spell, warn
from pfnbench.tables.counters import counts_rows
from pfnbench.tables.dates import Date, holds_dates
from pfnbench.tables.durations import Duration, holds_durations
from pfnbench.tables.numbers import MARKS, Amounts, Number, holds_numbers

# For each column that the user overrules: one of `TYPES`, or the levels in their order.
ColumnTypes = Mapping[Any, str | Sequence[Any]]
TYPES = ("number", "number:,", "category", "ordered:S,M,L", "date", "date:day-first", "duration", "text", "ignore")
EMPTY = "no values"


@dataclass(frozen=True)
class LeftOut:
    """A column that no model sees."""

    reason: str
    type: ClassVar[str] = "left out"

    def describe(self) -> str:
        return self.reason

    def read(self, cells: Cells, decimal: str | None = None) -> np.ndarray:
        return np.full(len(cells.column), np.nan)


Column = Number | Date | Duration | Category | Text | LeftOut


def require_columns(wanted: Iterable[Hashable], names: Collection[Hashable], table: str = "The table") -> None:
    for name in wanted:
        if name not in names:
            close = difflib.get_close_matches(str(name), list(map(str, names)), 3, 0.5) or list(names)[:10]
            raise ValueError(f"{table} has no column {name!r}. It has {', '.join(map(repr, close))}.")


def guess_type(cells: Cells) -> str:
    """One of number, date, duration, text and category."""
    if isinstance(cells.column.dtype, pd.CategoricalDtype):
        return "category"
    if cells.content != "text":
        return "date" if cells.content == "number" and holds_dates(cells) else cells.content
    tests = {"date": holds_dates, "duration": holds_durations, "number": holds_numbers, "text": holds_words}
    return next((name for name, holds in tests.items() if cells.parsed(holds)), "category")


def shown_decimal(table: Iterable[Cells]) -> str | None:
    """The decimal mark of the table's written numbers, if they show one and no other."""
    written = [cells for cells in table if cells.content == "text" and cells.parsed(holds_numbers)]
    marks = set().union(*(cells.parsed(Amounts).marks for cells in written))
    return marks.pop() if len(marks) == 1 else None


def _is_empty(cells: Cells, named: bool) -> bool:
    if cells.content != "text" or isinstance(cells.column.dtype, pd.CategoricalDtype):
        return bool(pd.isna(cells.column.array).all())
    return not cells.filled.any() and bool(cells.among([""] if named else [*MISSING, "na"]).all())


def _share(cells: Cells, pattern: str) -> float:
    return matches(cells.sample.plain, pattern).sum() / max(1, len(cells.sample.values))


def _warn_of_unknown_form(cells: Cells, taken_for: str) -> None:
    warn(
        f"{cells.name_first(cells.filled)} is no number or date in a known form, so the column is read as {taken_for}. "
        f"If it holds dates, {overrule('date:FORMAT')}."
    )


def _inferred_category(cells: Cells) -> Category | LeftOut:
    """Categories are what is left when nothing else fits, so say where they will tell a model little."""
    name, counts = cells.column.name, cells.counts[cells.filled]
    if getattr(cells.column.dtype, "ordered", False):
        return Category.fit(cells)
    example = f"such as {cells.values[cells.filled.argmax()].as_py()[:40]!r}"
    if len(counts) > 2 and counts.max() == 1:
        warn(
            f"Column {name!r} is left out: its values, {example}, never recur, and are not numbers, dates or words. "
            f"To keep it, {overrule('text')}, or another."
        )
        return LeftOut("an id: no value recurs")
    if not isinstance(cells.column.dtype, pd.CategoricalDtype):
        if len(counts) > 20 and 2 * (counts == 1).sum() > counts.sum():
            warn(f"Column {name!r} is read as categories, but most of its values, {example}, occur only once.")
        elif 0.5 < _share(cells, r"^[-+]?[\d.,]+$") < 1:
            warn(f"Column {name!r} mixes numbers and text, so it is read as categories.")
        elif len(counts) > FEW_LEVELS and _share(cells, r"^\W?\d+\D|\d\D+\d") > 0.5:
            _warn_of_unknown_form(cells, "categories")
    return Category.fit(cells)


def fit_column(cells: Cells, column_type: str | Sequence[Any], named: bool, decimal: str | None) -> Column:
    """A column of a known type. `named` says that the user gave the type."""
    if isinstance(column_type, str):
        kind, _, detail = column_type.partition(":")
        levels = [level.strip() for level in detail.split(",") if detail]
    else:
        kind, detail, levels = "ordered", "", list(map(spell, column_type))
    match kind, detail:
        case "number", "":
            return Number.fit(cells, decimal)
        case "number", "." | ",":
            return replace(Number.fit(cells, detail), decimal=detail)
        case "date", _:
            return Date.fit(cells, detail or None)
        case "duration", "":
            return Duration.fit(cells)
        case "category", "":
            return Category.fit(cells, named=True) if named else _inferred_category(cells)
        case "ordered", _ if levels and len(set(levels)) == len(levels):
            ordered = Category(tuple(levels), ordered=True)
            cells.refuse((ordered.places(cells) < 0) & cells.filled, f"is not one of {', '.join(levels)}.")
            return ordered
        case "text", "":
            if not named and _share(cells, r"^\W?\d+\D.{0,25}\d\d$|^.{0,20}\d:\d\d.{0,12}$") > 0.5:
                _warn_of_unknown_form(cells, "text")
            return Text()
        case "ignore", "":
            return LeftOut("as asked")
    raise ValueError(f"Column {cells.column.name!r} has the type {column_type!r}. Types are like {', '.join(TYPES)}.")


@dataclass(frozen=True)
class Schema:
    """The type, format and levels of each column of a training table.

    Attributes:
        names: The columns' names, in order.
        columns: For each, a `Number`, `Date`, `Duration`, `Category`, `Text` or `LeftOut`.
        decimal: The decimal mark that the user named, if any.

    Example:
        >>> schema = Schema.fit(pd.DataFrame({"price": ["1,5 kg", "2,25 kg"]}))
        >>> schema.read(pd.DataFrame({"price": ["1,500 kg"]}))["price"].tolist()
        [1.5]
    """

    names: tuple[Hashable, ...]
    columns: tuple[Column, ...]
    decimal: str | None = None

    @classmethod
    def fit(
        cls,
        table: pd.DataFrame | Sequence[Cells],
        y: np.ndarray | None = None,
        types: ColumnTypes | None = None,
        decimal: str | None = None,
        usual_decimal: str | None = ".",
    ) -> "Schema":
        """Decides each column from all its cells.

        Args:
            table: The training rows.
            y: Their target, floats for a quantity. It only serves to tell a row number from a time index.
            types: The columns that the user overrules.
            decimal: The user's decimal mark, for columns that leave it open.
            usual_decimal: The mark to assume if neither the user nor any column gives one.
        """
        if decimal not in (None, *MARKS):
            raise ValueError(f"The decimal mark is '.' or ','; got {decimal!r}.")
        table, types = cells_of(table), dict(types or {})
        names = tuple(cells.column.name for cells in table)
        require_columns(types, dict.fromkeys(names))
        kinds = [
            None
            if _is_empty(cells, types.get(name) == "category")
            else types[name]
            if name in types
            else guess_type(cells)
            for name, cells in zip(names, table, strict=True)
        ]
        numeric = [cells for cells, kind in zip(table, kinds, strict=True) if kind == "number"]
        mark = decimal or shown_decimal(numeric) or usual_decimal
        columns = [
            LeftOut(EMPTY) if kind is None else fit_column(cells, kind, name in types, mark)
            for name, cells, kind in zip(names, table, kinds, strict=True)
        ]
        numbers = {
            place: column.read(table[place], decimal)
            for place, column in enumerate(columns)
            if isinstance(column, Number) and names[place] not in types
        }
        for place, values in numbers.items():
            if counts_rows(names[place], values, y, _other_columns(place, table, columns, numbers)):
                warn(
                    f"Column {names[place]!r} only counts the rows, and is left out. To keep it, {overrule('number')}."
                )
                columns[place] = LeftOut("only counts the rows")
        return cls(names, tuple(columns), decimal)

    @property
    def kept(self) -> dict[Hashable, Column]:
        """The columns that `read` gives. One without values stays, as a model may count on the table's width."""
        kept = {
            name: column
            for name, column in zip(self.names, self.columns, strict=True)
            if not isinstance(column, LeftOut) or column.reason == EMPTY
        }
        return kept or {self.names[0]: self.columns[0]}

    @property
    def text(self) -> list[Hashable]:
        """The columns of free text."""
        return [name for name, column in self.kept.items() if isinstance(column, Text)]

    def read(self, table: pd.DataFrame | Sequence[Cells]) -> pd.DataFrame:
        """The kept columns, found by name, as numbers, datetimes, categories and strings."""
        table = cells_of(table)
        by_name, index = {cells.column.name: cells for cells in table}, table[0].column.index
        typed: dict[Hashable, Any] = {}
        for name, column in self.kept.items():
            if isinstance(column, LeftOut):
                as_it_is = name in by_name and by_name[name].column.dtype == "category" and column.reason == EMPTY
                typed[name] = by_name[name].column.array if as_it_is else np.full(len(index), np.nan)
            elif isinstance(column, Number) and not column.unit and by_name[name].column.dtype.kind in "biuf":
                typed[name] = by_name[name].column.array
            else:
                typed[name] = column.read(by_name[name], self.decimal)
        return pd.DataFrame(typed, index)

    def to_frame(self) -> pd.DataFrame:
        """A row for each column, with its `type` and some `detail`."""
        rows = [(column.type, column.describe()) for column in self.columns]
        return pd.DataFrame(rows, pd.Index(self.names, name="column", tupleize_cols=False), ["type", "detail"])

    def __str__(self) -> str:
        """A short table. Of a wide table's plain columns, only the count is given."""
        frame, rest = self.to_frame(), ""
        if len(frame) > 30:
            notable = frame["type"].ne("number") & frame["type"].ne("category")
            shown = notable & (notable.cumsum() <= 30)
            counts = frame["type"][~shown].value_counts()
            frame, rest = frame[shown], "other columns: " + ", ".join(f"{n} {kind}" for kind, n in counts.items())
        rows = [("column", "type", ""), *((repr(str(name))[1:-1][:40], *row) for name, *row in frame.itertuples())]
        width = max(len(row[0]) for row in rows)
        lines = [f"{name:{width}}  {kind:8}  {detail}".rstrip() for name, kind, detail in rows]
        return "\n".join([*lines, rest]).rstrip()


def cells_of(table: pd.DataFrame | Sequence[Cells]) -> Sequence[Cells]:
    """Passing the same cells to `fit` and to `read` spares the second from parsing them again."""
    return [Cells(column) for _, column in table.items()] if isinstance(table, pd.DataFrame) else table


def _other_columns(
    place: int, table: Sequence[Cells], columns: Sequence[Column], numbers: Mapping[int, np.ndarray]
) -> Iterator[np.ndarray]:
    for other, (cells, column) in enumerate(zip(table, columns, strict=True)):
        if other != place and not isinstance(column, LeftOut) and len(cells.values) > 1:
            yield numbers[other] if other in numbers else cells.codes.astype(float) * isinstance(column, Category)


def settled_types(typed: pd.DataFrame, text: Collection[Hashable] = ()) -> dict[Hashable, str]:
    """The types that keep an encoder from deciding the columns of a typed table anew."""
    types: dict[Hashable, str] = {name: "text" for name in text if name in typed}
    for name, dtype in typed.dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype) and not dtype.ordered:
            types[name] = "category"
        elif dtype.kind in "biuf":
            types[name] = "number"
    return types
