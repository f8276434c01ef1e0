"""How much a fitted model's predictions depend on each column."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

# Rows are varied for every column, so a wide table gets fewer of them.
QUERIES, FEWEST_ROWS, MOST_ROWS = 8000, 8, 400


def sensitivities(predict: Callable[[Tensor], np.ndarray], x: Tensor, source: Tensor, columns: int) -> np.ndarray:
    """Total Sobol indices, by Jansen's estimator: the mean squared change between two random values of one column.

    Neither value is the row's own, since a model may recognise a training row and answer it differently.

    Args:
        predict: Maps encoded rows to predictions [rows, values].
        x: [rows, features], the encoded training rows.
        source: [features], the user's column that each feature comes from. Features of one column vary together.
        columns: How many columns the user's table has.

    Returns:
        [columns], summing to 1, or all zero if no column moves a prediction.
    """
    generator = torch.Generator().manual_seed(0)
    count = max(FEWEST_ROWS, min(MOST_ROWS, QUERIES // len(source.unique())))
    base, *lenders = x[torch.randint(len(x), (3, count), generator=generator)]
    changes = np.zeros(columns)
    for column in source.unique().tolist():
        varied = torch.cat([torch.where(source == column, lender, base) for lender in lenders])
        first, second = np.split(predict(varied), 2)
        changes[column] = np.square(first - second).sum()
    # What is left of a column that the model ignores is rounding.
    changes[changes < 1e-12] = 0
    return changes / changes.sum() if changes.any() else changes
