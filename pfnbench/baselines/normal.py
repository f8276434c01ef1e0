"""Densities and quantiles for regressors whose predictions are normal."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import norm
from sklearn.base import BaseEstimator, RegressorMixin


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
