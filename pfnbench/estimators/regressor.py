from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted

from pfnbench.estimators.base import PFNEstimator


class PFNRegressor(RegressorMixin, PFNEstimator):
    """Regression with a full predictive distribution, in one forward pass of a prior-data fitted network.

    Args:
        model: A shipped model's name, a training run's folder, a weights file, or a model itself.
        device: A torch device; "auto" takes CUDA where there is one.
        column_types: Overrules the type of the columns that it names, such as `{"zip": "category", "id": "ignore"}`.
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any) -> "PFNRegressor":
        """Encode the table as the context. `X` is an array or a raw DataFrame; `y` may have several columns."""
        y = check_array(self._check_target(y), ensure_2d=False, dtype=np.float64, input_name="y")
        self.output_shape_ = y.shape[1:]
        self._condition(X, y, classes=0)
        return self

    def _like_y(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(len(values), *self.output_shape_, *values.shape[2:])

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The predictive mean, shaped like y; with `return_std`, also the standard deviation of a new observation."""
        if not return_std:
            return self._like_y(self._answer(X, lambda density, _: density.mean))
        both = self._like_y(self._answer(X, lambda density, _: torch.stack([density.mean, density.std], -1)))
        return both[..., 0], both[..., 1]

    def predict_quantiles(self, X: Any, quantiles: Sequence[float]) -> np.ndarray:
        """[queries, quantiles], or [queries, outputs, quantiles] if y had columns."""
        levels = np.atleast_1d(np.asarray(quantiles, float))
        if not (levels.size and ((levels > 0) & (levels < 1)).all()):
            raise ValueError(f"Quantiles lie strictly between 0 and 1; got {quantiles}.")
        return self._like_y(
            self._answer(X, lambda density, _: torch.stack([density.quantile(float(level)) for level in levels], -1))
        )

    def predict_log_density(self, X: Any, y: Any) -> np.ndarray:
        """The log density of each query's y. Leading dimensions of `y` give several values for each query."""
        check_is_fitted(self)
        y = np.asarray(y, float)
        leading = y.shape[: y.ndim - 1 - len(self.output_shape_)]
        values = torch.tensor(y).reshape(-1, 1, len(X), self.context_.y.shape[-1])

        def read(density: Any, chunk: slice) -> torch.Tensor:
            return density.log_prob(values[:, :, chunk].to(density.mean.device)).movedim(0, -1)

        return np.moveaxis(self._like_y(self._answer(X, read)), -1, 0).reshape(*leading, len(X), *self.output_shape_)
