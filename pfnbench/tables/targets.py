"""A training file: its targets, told apart as classes or quantities, and its other columns under their schema."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from pfnbench.tables.categories import Category
from pfnbench.tables.cells import Cells, warn
from pfnbench.tables.layout import Request
from pfnbench.tables.numbers import ANSWERS
from pfnbench.tables.reading import Source
from pfnbench.tables.schema import ColumnTypes, Schema, cells_of, fit_column, guess_type, require_columns, shown_decimal

KINDS = ("classification", "regression")
MAX_INTEGER_CLASSES = 10


@dataclass(frozen=True)
class Reading:
    """The user's word on how to read a file.

    Attributes:
        types: The columns whose type is overruled.
        decimal: The decimal mark, where the file leaves it open.
        encoding: Of a text file.
    """

    types: ColumnTypes = field(default_factory=dict)
    decimal: str | None = None
    encoding: str = "utf-8"

    def request(self, *names: str) -> Request:
        """For a file that should also hold the columns `names`."""
        categories = [
            name
            for name, kind in self.types.items()
            if not isinstance(kind, str) or kind.startswith(("category", "ordered"))
        ]
        return Request([*names, *self.types], categories, self.encoding)


@dataclass(frozen=True)
class Labelled:
    """The rows that have all their targets.

    Attributes:
        x: The typed columns that the schema keeps.
        y: A column for each target: labels as they were written, or floats.
        kinds: For each target, classification or regression.
        schema: Of all columns but the targets.
        rows: Each row's place among the file's rows, from 0.
    """

    x: pd.DataFrame
    y: pd.DataFrame
    kinds: dict[str, str]
    schema: Schema
    rows: np.ndarray


def _is_classes(numbers: np.ndarray) -> bool:
    """Two values, or a few whole numbers that each recur."""
    present = numbers[np.isfinite(numbers)]
    values = np.unique(present)
    return len(values) == 2 or (len(values) <= min(MAX_INTEGER_CLASSES, len(present) / 2) and not (values % 1).any())


def _labels(cells: Cells, named: bool) -> pd.Series:
    column = cells.column
    if cells.content == "number" or isinstance(column.dtype, pd.CategoricalDtype):
        return column.astype(object).mask(column.isin([np.inf, -np.inf]))
    return pd.Series(Category.fit(cells, named).read(cells), column.index).astype(object)


def _check_classes(labels: pd.Series, bare_na: int | None, guessed: bool) -> None:
    name, counts = labels.name, labels.value_counts()
    if guessed and len(counts) > 20 and 2 * (counts == 1).sum() > counts.sum():
        raise ValueError(
            f"Column {name!r} holds {len(counts):,} different values, such as {counts.index[-1]!r}, which are not "
            "numbers and are too rare to be classes. Write them as numbers, or name the kind (--kind, suite.kind)."
        )
    codes = [str(label) for label in counts.index if str(label).lower() not in ANSWERS]
    if (
        bare_na
        and codes
        and "NA" not in codes
        and all(code.isupper() and code.isalpha() and 2 <= len(code) <= 5 for code in codes)
    ):
        raise ValueError(
            f"Column {name!r}, line {bare_na}: 'NA' could be a class, like {codes[0]!r}, or a missing value. Empty "
            "such cells, or make it a class with --categorical or suite.categorical."
        )


def _target_type(cells: Cells, kind: str | None, named: Any) -> Any:
    guessed = "number" if cells.content == "number" else guess_type(cells)
    if kind == "classification":
        return "category"
    if kind == "regression" and not str(named).startswith(("number", "duration")):
        return "duration" if guessed == "duration" else "number"
    return named or guessed


def _read_target(
    source: Source, name: str, kind: str | None, reading: Reading, mark: str | None
) -> tuple[pd.Series, str]:
    """The target's values, missing where they are of no use, and its kind."""
    cells, named = Cells(source.cells[name]), reading.types.get(name)
    column_type = _target_type(cells, kind, named)
    if str(column_type).startswith(("date", "ignore")):
        raise ValueError(f"The target {name!r} must hold numbers or classes. Write a date as days from some start.")
    if not str(column_type).startswith(("number", "duration")):
        labels = _labels(cells, named is not None).rename(name)
        _check_classes(labels, source.bare_na.get(name), guessed=not (kind or named))
        return labels, "classification"
    numbers = pd.Series(fit_column(cells, column_type, True, mark).read(cells, reading.decimal), cells.column.index)
    numbers = numbers.where(np.isfinite(numbers))
    if column_type == "duration":
        warn(f"The target {name!r} holds times, so it is predicted in seconds.")
    if kind or named or column_type == "duration" or not _is_classes(numbers.to_numpy()):
        return numbers, "regression"
    # Labels come back as they were written, TRUE and not 1.0, in one spelling for each number.
    same_number = _labels(cells, False).groupby(numbers)
    return numbers.map(
        pd.Series({number: min(labels.unique(), key=_length) for number, labels in same_number}, dtype=object)
    ), "classification"


def _length(label: Any) -> int:
    return len(str(label))


def label(
    source: Source,
    targets: Sequence[str],
    kind: str | None,
    reading: Reading,
    check_size: Callable[[int, int], None] | None = None,
) -> Labelled:
    """Rows without a usable target are left out, and counted in a warning.

    `check_size` gets the numbers of rows and features that remain, before any time is spent on the features.
    """
    if kind not in (None, *KINDS):
        raise ValueError(f"The kind of task is classification or regression; got {kind!r}.")
    require_columns([*targets, *reading.types], source.cells.columns, "it")
    features = source.cells.drop(columns=list(targets))
    if features.shape[1] == 0:
        raise ValueError("there is no column besides the target.")
    mark = reading.decimal or shown_decimal(cells_of(source.cells.iloc[:1000, :100])) or source.usual_decimal
    read = {name: _read_target(source, name, kind, reading, mark) for name in targets}
    y = pd.DataFrame({name: values for name, (values, _) in read.items()})
    kinds = {name: found for name, (_, found) in read.items()}
    usable = y.notna().all(axis=1).to_numpy()
    if not usable.any():
        raise ValueError(f"column {', '.join(map(repr, targets))} has no values.")
    if not usable.all():
        warn(f"The target is missing or infinite in some rows: left out {(~usable).sum():,} rows.")
        features, y = features[usable], y[usable]
    if check_size:
        check_size(*features.shape)
    y, cells = y.infer_objects(), cells_of(features)
    first = y.iloc[:, 0].to_numpy(float) if kinds[targets[0]] == "regression" else pd.factorize(y.iloc[:, 0])[0]
    types = {name: column_type for name, column_type in reading.types.items() if name not in targets}
    schema = Schema.fit(cells, first, types, reading.decimal, mark)
    return Labelled(schema.read(cells), y, kinds, schema, np.flatnonzero(usable))
