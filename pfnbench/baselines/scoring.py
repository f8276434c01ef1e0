"""Metrics that both the tuner and the harness use."""

from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score


def class_probabilities(estimator: Any, x: Any, classes: int) -> np.ndarray:
    """One column for every class of the task, including those that the training rows lacked."""
    probabilities = np.zeros((len(x), classes))
    probabilities[:, estimator.classes_] = estimator.predict_proba(x)
    return probabilities / probabilities.sum(1, keepdims=True)


def one_vs_rest_auc(y: np.ndarray, probabilities: np.ndarray) -> float:
    """The mean over the classes present; NaN if there is only one."""
    present = np.unique(y)
    if len(present) < 2:
        return np.nan
    return float(np.mean([roc_auc_score(y == label, probabilities[:, label]) for label in present]))
