from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import torch
from sklearn.base import RegressorMixin
from sklearn.utils import Tags, check_scalar
from sklearn.utils.validation import check_array, check_is_fitted

from pfnbench.estimators.base import PFNEstimator
from pfnbench.models.scaling import Scaler

QUANTILES_AT_ONCE = 50_000


def _quantiles(density: Any, levels: torch.Tensor, shape: torch.Size) -> torch.Tensor:
    """`levels` [levels, 1, queries or 1, outputs or 1] give [*shape, levels], for the density's `shape`."""
    size = max(1, QUANTILES_AT_ONCE // shape.numel())
    return torch.cat([density.quantile(some) for some in levels.split(size)]).movedim(0, -1)


class PFNRegressor(RegressorMixin, PFNEstimator):
    """Regression with a full predictive distribution, in one forward pass of a prior-data fitted network.

    Args:
        model: A shipped model's name, a training run's folder, a weights file, or a model itself.
        device: A torch device; "auto" takes CUDA where there is one.
        column_types: Overrules the type of the columns that it names, such as `{"zip": "category", "id": "ignore"}`.

    Example:
        regressor = PFNRegressor().fit(X, y)
        mean, std = regressor.predict(X_new, return_std=True)
        low, high = regressor.predict_quantiles(X_new, [0.05, 0.95]).T
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "PFNRegressor":
        """Encode the table as the context.

        Args:
            X: [rows, columns], an array or a raw data frame.
            y: [rows], or [rows, outputs].
            sample_weight: [rows], how much each row counts. Only ratios matter, and 0 leaves a row out.
        """
        y = check_array(self._check_target(y), ensure_2d=False, dtype=np.float64, input_name="y")
        self.output_shape_ = y.shape[1:]
        self._condition(X, y, classes=0, weight=self._check_weights(sample_weight, y))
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
        return self.predict_mean_and_quantiles(X, quantiles)[1]

    def predict_mean_and_quantiles(self, X: Any, quantiles: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
        """What `predict` and `predict_quantiles` give, in the time of one of them."""
        levels = np.atleast_1d(np.asarray(quantiles, float))
        if not (levels.size and ((levels > 0) & (levels < 1)).all()):
            raise ValueError(f"Quantiles lie strictly between 0 and 1; got {quantiles}.")
        by_level = torch.tensor(levels).reshape(-1, 1, 1, 1)

        def read(density: Any, _: slice) -> torch.Tensor:
            mean = density.mean
            return torch.cat([mean[..., None], _quantiles(density, by_level, mean.shape)], -1)

        both = self._like_y(self._answer(X, read))
        return both[..., 0], both[..., 1:]

    def sample(self, X: Any, n_samples: int = 1, random_state: Any = None) -> np.ndarray:
        """Draws of y from each query's predictive distribution, independent across queries and outputs.

        Args:
            X: [queries, columns].
            n_samples: How many draws each query gets.
            random_state: A seed, or one of NumPy's random generators.

        Returns:
            [queries, n_samples], or [queries, outputs, n_samples] if y had columns.
        """
        check_scalar(n_samples, "n_samples", Integral, min_val=1)
        generator = np.random.default_rng(random_state)

        def read(density: Any, _: slice) -> torch.Tensor:
            shape = density.mean.shape
            levels = generator.uniform(1e-12, 1 - 1e-12, (*shape, n_samples))
            return _quantiles(density, torch.tensor(levels).movedim(-1, 0), shape)

        return self._like_y(self._answer(X, read))

    def _point_predictions(self, prediction: Any) -> torch.Tensor:
        scaler = Scaler.standard(self.context_.y)
        return scaler(prediction.mean.cpu())

    def predict_log_density(self, X: Any, y: Any) -> np.ndarray:
        """The log density of each query's y. Leading dimensions of `y` give several values for each query."""
        check_is_fitted(self)
        y = np.asarray(y, float)
        leading = y.shape[: y.ndim - 1 - len(self.output_shape_)]
        values = torch.tensor(y).reshape(-1, 1, len(X), self.context_.y.shape[-1])

        def read(density: Any, chunk: slice) -> torch.Tensor:
            return density.log_prob(values[:, :, chunk].to(density.mean.device)).movedim(0, -1)

        return np.moveaxis(self._like_y(self._answer(X, read)), -1, 0).reshape(*leading, len(X), *self.output_shape_)
