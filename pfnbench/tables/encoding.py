"""Any table to a float64 matrix, under a schema that is fixed at fit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from pfnbench.tables.categories import Category, Text
from pfnbench.tables.cells import Cells, warn
from pfnbench.tables.dates import Date
from pfnbench.tables.features import Calendar, TextFeatures
from pfnbench.tables.format_1 import Column as Column  # pickles of format 1 look for it here
from pfnbench.tables.format_1 import migrated
from pfnbench.tables.frames import as_table
from pfnbench.tables.numbers import Number
from pfnbench.tables.schema import ColumnTypes, Schema, cells_of


class TableEncoder(TransformerMixin, BaseEstimator):
    """Types a table's columns and turns them into numbers.

    Categories become codes, dates a trend and a calendar, and free text a few columns from its character n-grams.
    Missing, infinite and unseen values become NaN, and so does all of a column that is left out.

    Args:
        column_types: Overrules the type of the columns that it names, such as `{"zip": "category"}`.
        max_columns: If dates and text would widen the matrix past this, each gives one column only.

    Attributes:
        schema_: What each of the table's columns was taken for.
        categorical_: [encoded columns], whether each holds the codes of unordered categories.
        source_columns_: [encoded columns], the place of the table's column that each came from.

    Example:
        >>> TableEncoder().fit_transform(pd.DataFrame({"town": ["b", "a", "b"], "area": ["7 m2", "?", "9 m2"]}))
        array([[ 1.,  7.],
               [ 0., nan],
               [ 1.,  9.]])
    """

    def __init__(self, column_types: ColumnTypes | None = None, max_columns: int | None = None) -> None:
        self.column_types = column_types
        self.max_columns = max_columns

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(migrated(state) if "columns_" in state else state)

    def fit(self, X: Any, y: Any = None) -> "TableEncoder":
        """`y`, floats if it is a quantity, picks the keywords of text, and tells a row number from a time index."""
        self._fit(cells_of(as_table(X)), y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        table = cells_of(as_table(X))
        self._fit(table, y)
        return self._encode(table)

    def transform(self, X: Any) -> np.ndarray:
        """[rows, encoded columns]. Columns are taken by their place."""
        table = as_table(X)
        if table.shape[1] != len(self.schema_.columns):
            raise ValueError(f"The table has {table.shape[1]} columns, but had {len(self.schema_.columns)} at fit.")
        # A table of plain numbers is handled whole, which is many times faster than a column at a time.
        if self._only_numbers and all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in table.dtypes):
            return _without_infinities(np.array(table, float, order="C"))
        return self._encode(cells_of(table))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Such as `area` and `sold: weekday`."""
        names = self.schema_.names if input_features is None else input_features
        encoded = []
        for place, (name, width) in enumerate(zip(names, np.bincount(self.source_columns_), strict=True)):
            features = self.features_.get(place)
            encoded += [f"{name}: {part}" for part in features.names[:width]] if features else [str(name)]
        return np.array(encoded, object)

    def _fit(self, table: Sequence[Cells], y: Any) -> None:
        y = None if y is None else np.asarray(y)
        self.schema_ = Schema.fit(table, y, self.column_types)
        self.features_: dict[int, Calendar | TextFeatures] = {}
        for place, column in enumerate(self.schema_.columns):
            if isinstance(column, Date):
                self.features_[place] = Calendar.fit(table[place].parsed(column.read))
            elif isinstance(column, Text):
                self.features_[place] = TextFeatures.fit(table[place], y)
        widths = [len(self.features_[place].names) if place in self.features_ else 1 for place in range(len(table))]
        if self.max_columns is not None and sum(widths) > max(self.max_columns, len(table)):
            warn(f"The model takes {self.max_columns} columns, so dates give only their trend, and text one column.")
            widths = [1] * len(table)
        self.source_columns_ = np.repeat(np.arange(len(table)), widths)
        self.categorical_ = np.zeros(sum(widths), bool)
        for place, (column, end) in enumerate(zip(self.schema_.columns, np.cumsum(widths), strict=True)):
            if isinstance(column, Text):
                self.categorical_[end - 1] = self.features_[place].names[widths[place] - 1] == "level"
            else:
                self.categorical_[end - 1] = isinstance(column, Category) and not column.ordered
        self._only_numbers = all(isinstance(column, Number) and not column.unit for column in self.schema_.columns)

    def _encode(self, table: Sequence[Cells]) -> np.ndarray:
        matrix = np.empty((len(table[0].column), len(self.source_columns_)), order="F")
        starts = np.searchsorted(self.source_columns_, np.arange(len(table) + 1))
        for place, (column, cells) in enumerate(zip(self.schema_.columns, table, strict=True)):
            block = matrix[:, starts[place] : starts[place + 1]]
            if place in self.features_:
                values: Any = cells if isinstance(column, Text) else cells.parsed(column.read)
                block[:] = self.features_[place](values)[:, : block.shape[1]]
            elif isinstance(column, Category):
                codes = column.read(cells).codes
                block[:, 0] = np.where(codes < 0, np.nan, codes)
            else:
                block[:, 0] = column.read(cells)
        return _without_infinities(np.ascontiguousarray(matrix))


def _without_infinities(matrix: np.ndarray) -> np.ndarray:
    matrix[np.isinf(matrix)] = np.nan
    return matrix
