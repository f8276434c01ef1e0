"""The blend of two methods: the mixture of their predictive distributions."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from pfnbench.scoring.predictions import LEVELS, Predictions

BISECTIONS = 30


def _cdf(quantiles: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The inverse of `Predictions.quantile`: [..., levels] and [..., points] give [..., points]."""
    stored = ndtri(LEVELS)
    left = np.clip((quantiles[..., None, :] <= y[..., None]).sum(-1) - 1, 0, len(LEVELS) - 2)
    low, high = (np.take_along_axis(quantiles, place, -1) for place in (left, left + 1))
    # Equal quantiles are a point mass, where the distribution function jumps.
    share = np.divide(y - low, high - low, out=np.where(y < low, -np.inf, np.inf), where=high > low)
    return ndtr(stored[left] + share * np.diff(stored)[left])


def _mixture_quantiles(first: np.ndarray, second: np.ndarray, weight: float) -> np.ndarray:
    """Each lies between the two components' quantiles at its level, and is found by bisection."""
    low, high = np.minimum(first, second), np.maximum(first, second)
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        below = weight * _cdf(first, middle) + (1 - weight) * _cdf(second, middle) < LEVELS
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return high


def blend(first: Predictions, second: Predictions, weight: float = 0.5) -> Predictions:
    """`weight` of the first and the rest of the second. It has quantiles and densities only if both have them.

    Example:
        >>> sure, unsure = (Predictions(np.arange(1), np.array([0]), np.array([[p, 1 - p]])) for p in (1.0, 0.5))
        >>> blend(sure, unsure).probabilities
        array([[0.75, 0.25]])
    """
    if not 0 < weight < 1:
        raise ValueError(f"A blend's weight lies strictly between 0 and 1; got {weight}.")
    if not (np.array_equal(first.rows, second.rows) and np.array_equal(first.target, second.target)):
        raise ValueError("Only predictions for the same rows of the same table can be blended.")
    rules = {
        "probabilities": lambda a, b: weight * a + (1 - weight) * b,
        "mean": lambda a, b: weight * a + (1 - weight) * b,
        "quantiles": lambda a, b: _mixture_quantiles(a, b, weight),
        "log_density": lambda a, b: np.logaddexp(np.log(weight) + a, np.log1p(-weight) + b),
    }
    mixed: dict[str, Any] = {}
    for name, rule in rules.items():
        a, b = getattr(first, name), getattr(second, name)
        mixed[name] = None if a is None or b is None else rule(a, b)
    return replace(first, **mixed, kl=None)
