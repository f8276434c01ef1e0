from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d
from torch import Tensor

from pfnbench.estimators.base import PFNEstimator


class PFNClassifier(ClassifierMixin, PFNEstimator):
    """Classification in one forward pass of a prior-data fitted network.

    Args:
        model: A shipped model's name, a training run's folder, a weights file, or a model itself.
        device: A torch device; "auto" takes CUDA where there is one.
        column_types: Overrules the type of the columns that it names, such as `{"zip": "category", "id": "ignore"}`.

    Example:
        classifier = PFNClassifier().fit(X, y)
        probabilities = classifier.predict_proba(X_new)
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "PFNClassifier":
        """Encode the table as the context.

        Args:
            X: [rows, columns], an array or a raw data frame.
            y: [rows], labels of any type.
            sample_weight: [rows], how much each row counts. Only ratios matter, and 0 leaves a row out.
        """
        y = column_or_1d(self._check_target(y), warn=True)
        if y.dtype == object:
            y = pd.Series(y).infer_objects().to_numpy()
        check_classification_targets(y)
        weight = self._check_weights(sample_weight, y)
        kept, labels = weight > 0, np.zeros(len(y), int)
        self.classes_, labels[kept] = np.unique(y[kept], return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"y holds only one class, {self.classes_.tolist()}; classification needs at least two.")
        # Weighting a whole class multiplies its odds, by Bayes' rule. The model gets only what varies within classes.
        self.class_weight_ = np.bincount(labels, weight) / np.bincount(labels, kept)
        self._condition(X, labels, len(self.classes_), weight / self.class_weight_[labels])
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Pickles of format version 1 had no weights."""
        super().__setstate__(
            ({"class_weight_": np.ones(len(state["classes_"]))} if "classes_" in state else {}) | state
        )

    def _point_predictions(self, prediction: Any) -> Tensor:
        logits = prediction.logits.double()
        return (logits + logits.new_tensor(self.class_weight_).log()).softmax(-1)

    def predict_proba(self, X: Any) -> np.ndarray:
        """One column for each of `classes_`."""
        return self._answer(X, lambda prediction, _: self._point_predictions(prediction))

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]
