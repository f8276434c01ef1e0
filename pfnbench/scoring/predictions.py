"""What one method predicted for the test rows of one fold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

# The levels at which a regressor's quantiles are kept: every 5%, and two more in each tail.
LEVELS = np.array([0.01, 0.025, *np.arange(1, 20) / 20, 0.975, 0.99])


@dataclass(frozen=True, eq=False)
class Predictions:
    """A classifier has `probabilities`. A regressor has `mean`, and the later fields if it gives a distribution.

    Attributes:
        rows: [rows], each test row's place in its table, from 0.
        target: [rows] class indices, or [rows, outputs] true values.
        probabilities: [rows, classes].
        mean: [rows, outputs].
        quantiles: [rows, outputs, levels], at `LEVELS`.
        log_density: [rows, outputs], the log of the predicted density at the target.
        kl: [rows, outputs], the divergence from the exact posterior, where the task has one.
        class_names: What the class indices stand for, if known.

    Example:
        >>> predictions = Predictions(np.arange(2), np.array([0, 1]), np.array([[0.9, 0.1], [0.2, 0.8]]))
        >>> predictions.kind
        'classification'
    """

    rows: np.ndarray
    target: np.ndarray
    probabilities: np.ndarray | None = None
    mean: np.ndarray | None = None
    quantiles: np.ndarray | None = None
    log_density: np.ndarray | None = None
    kl: np.ndarray | None = None
    class_names: Sequence[str] | None = None

    @property
    def kind(self) -> str:
        return "regression" if self.probabilities is None else "classification"

    def quantile(self, levels: float | Sequence[float] | np.ndarray) -> np.ndarray:
        """[rows, outputs] for one level, or [rows, outputs, levels]. A point prediction gives its mean at every level.

        Between and beyond the stored levels, a quantile is taken to be linear in the standard normal's. That is
        exact for normal predictions.
        """
        levels = np.asarray(levels, float)
        if not ((levels > 0) & (levels < 1)).all():
            raise ValueError(f"A quantile's level lies strictly between 0 and 1; got {levels}.")
        if self.quantiles is None:
            return np.add.outer(np.asarray(self.mean), np.zeros_like(levels))
        # Rounded, so that (1 - 0.9) / 2 gives the stored 5% quantile exactly.
        wanted, stored = ndtri(levels.round(12)), ndtri(LEVELS)
        left = np.clip(np.searchsorted(stored, wanted, "right") - 1, 0, len(stored) - 2)
        share = (wanted - stored[left]) / (stored[left + 1] - stored[left])
        return self.quantiles[..., left] + share * (self.quantiles[..., left + 1] - self.quantiles[..., left])
