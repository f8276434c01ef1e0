"""Densities and quantiles for regressors whose predictions are normal, and the true posterior of a synthetic task."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import norm
from sklearn.base import BaseEstimator, RegressorMixin

from pfnbench.baselines.method import Method
from pfnbench.tasks import Task


class NormalRegressor(RegressorMixin, BaseEstimator, ABC):
    @abstractmethod
    def moments(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Mean and standard deviation, each shaped like y."""

    def predict(self, X: Any, return_std: bool = False) -> Any:
        return self.moments(X) if return_std else self.moments(X)[0]

    def predict_quantiles(self, X: Any, quantiles: Sequence[float]) -> np.ndarray:
        mean, std = self.moments(X)
        return norm.ppf(quantiles, mean[..., None], std[..., None])

    def predict_log_density(self, X: Any, y: np.ndarray) -> np.ndarray:
        return norm.logpdf(y, *self.moments(X))


class KnownPosterior(NormalRegressor):
    def __init__(self, mean: np.ndarray, std: np.ndarray) -> None:
        self.mean, self.std = mean, std

    def fit(self, X: Any, y: np.ndarray) -> "KnownPosterior":
        return self

    def moments(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        return self.mean[X.index], self.std[X.index]


class TruePosterior(Method):
    def build(self, task: Task, seed: int, threads: int) -> KnownPosterior:
        assert task.posterior is not None
        return KnownPosterior(*task.posterior)

    def unsupported(self, task: Task) -> str | None:
        return None if task.posterior else "the task has no known posterior"
