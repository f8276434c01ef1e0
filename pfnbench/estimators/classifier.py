from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from pfnbench.estimators.base import PFNEstimator


class PFNClassifier(ClassifierMixin, PFNEstimator):
    """Classification in one forward pass of a prior-data fitted network.

    Args:
        model: A shipped model's name, a training run's folder, a weights file, or a model itself.
        device: A torch device; "auto" takes CUDA where there is one.
        column_types: Overrules the type of the columns that it names, such as `{"zip": "category", "id": "ignore"}`.
    """

    def fit(self, X: Any, y: Any) -> "PFNClassifier":
        """Encode the table as the context. `X` is an array or a raw DataFrame; no weight changes."""
        y = column_or_1d(self._check_target(y), warn=True)
        if y.dtype == object:
            y = pd.Series(y).infer_objects().to_numpy()
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"y holds only one class, {self.classes_.tolist()}; classification needs at least two.")
        self._condition(X, labels, len(self.classes_))
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """One column for each of `classes_`."""
        return self._answer(X, lambda prediction, _: prediction.logits.double().softmax(-1))

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]
