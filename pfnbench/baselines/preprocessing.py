"""The preprocessing that a careful user gives each family, fitted on training rows only."""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from pfnbench.tables.encoding import TableEncoder

MAX_ONE_HOT = 64
# Tree libraries work in float32, which ends here.
LARGEST = 1e30


class NativeCategories(TableEncoder):
    """A frame with plain column names, centred numbers, and categories with one level for the missing, the unseen
    and those seen only once, such as ids."""

    def fit(self, X: Any, y: Any = None) -> "NativeCategories":
        super().fit(X)
        for place in np.flatnonzero(self.categorical_):
            column = self.columns_[place]
            counts = pd.Series(column.encode(pd.DataFrame(X).iloc[:, place])).value_counts().sort_index()
            self.columns_[place] = replace(column, categories=tuple(itertools.compress(column.categories, counts > 1)))
        codes = pd.DataFrame(super().transform(X))
        # Trees ignore shifts and scales, but float32 does not.
        self.centre_ = codes.median().fillna(0).to_numpy()
        self.scale_ = (codes - self.centre_).abs().replace(0, np.nan).median().fillna(1).to_numpy()
        return self

    def transform(self, X: Any) -> pd.DataFrame:
        codes = super().transform(X)
        numbers = ((codes - self.centre_) / self.scale_).clip(-LARGEST, LARGEST)
        columns = {
            f"x{place}": pd.Categorical(
                np.nan_to_num(codes[:, place] + 1).astype(int), range(len(column.categories) + 1)
            )
            if column.type == "category"
            else numbers[:, place]
            for place, column in enumerate(self.columns_)
        }
        return pd.DataFrame(columns)


def dense_numbers() -> Pipeline:
    """Imputed, flagged and scaled numbers, beside one-hot categories."""
    numbers = make_pipeline(
        SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True), StandardScaler()
    )
    levels = OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=MAX_ONE_HOT, sparse_output=False)
    by_type = [
        ("numbers", numbers, make_column_selector(dtype_exclude="category")),
        ("levels", levels, make_column_selector(dtype_include="category")),
    ]
    return make_pipeline(NativeCategories(), ColumnTransformer(by_type))
