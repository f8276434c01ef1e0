"""The preprocessing that a careful user gives each family, fitted on training rows only."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from pfnbench.tables.encoding import TableEncoder
from pfnbench.tables.schema import ColumnTypes

MAX_ONE_HOT = 64
# Tree libraries work in float32, which ends here.
LARGEST = 1e30


class NativeCategories(TransformerMixin, BaseEstimator):
    """The columns that a PFN gets, as a frame with plain names, centred numbers, and categories with one level for
    the missing, the unseen and those seen only once."""

    def __init__(self, column_types: ColumnTypes | None = None) -> None:
        self.column_types = column_types

    def fit(self, X: Any, y: Any = None) -> "NativeCategories":
        self.encoder_ = TableEncoder(self.column_types)
        codes = pd.DataFrame(self.encoder_.fit_transform(X, y))
        counts = {place: codes[place].value_counts() for place in np.flatnonzero(self.encoder_.categorical_)}
        self.levels_ = {place: count.index[count > 1].sort_values() for place, count in counts.items()}
        # Trees ignore shifts and scales, but float32 does not.
        self.centre_ = codes.median().fillna(0).to_numpy()
        self.scale_ = (codes - self.centre_).abs().replace(0, np.nan).median().fillna(1).to_numpy()
        return self

    def transform(self, X: Any) -> pd.DataFrame:
        codes = self.encoder_.transform(X)
        columns: list[Any] = list(((codes - self.centre_) / self.scale_).clip(-LARGEST, LARGEST).T)
        for place, levels in self.levels_.items():
            columns[place] = pd.Categorical(levels.get_indexer(codes[:, place]) + 1, range(len(levels) + 1))
        return pd.DataFrame({f"x{place}": column for place, column in enumerate(columns)})


def dense_numbers(column_types: ColumnTypes | None = None) -> Pipeline:
    """Imputed, flagged and scaled numbers, beside one-hot categories."""
    numbers = make_pipeline(
        SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True), StandardScaler()
    )
    levels = OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=MAX_ONE_HOT, sparse_output=False)
    by_type = [
        ("numbers", numbers, make_column_selector(dtype_exclude="category")),
        ("levels", levels, make_column_selector(dtype_include="category")),
    ]
    return make_pipeline(NativeCategories(column_types), ColumnTransformer(by_type))
