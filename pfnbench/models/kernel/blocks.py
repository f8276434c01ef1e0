"""Cuts a long table into blocks of neighbouring rows, so that a round can read every row in linear time.

Rows in different blocks are treated as independent. Neighbours share a block, so the sum of the blocks' likelihoods
sees the table's short-range structure at its full density, as in a block composite likelihood (Stein, 2013).
"""

import torch
from torch import Tensor
from torch.nn import functional

from pfnbench.models.kernel.ordering import scramble

POWER_ITERATIONS = 4


def scattered(integers: Tensor) -> Tensor:
    """A number for each integer, as if drawn uniformly with mean 0 and variance 1."""
    return ((scramble(integers) & 0xFFFFFF) / 0xFFFFFF - 0.5) * 12**0.5


def neighbourhoods(places: Tensor, axes: Tensor, count: int) -> list[Tensor]:
    """The indices of `count` equal blocks of `places` [rows, dimensions], each in rising order.

    Each cut goes across one of `axes` [rows, channels], which are monotone in a column. A cut across a mixture of
    columns would move rows with the last digits of the kernel's weights, and so with the table's units.
    """
    return _split(places, axes, torch.arange(len(places), device=places.device), count)


def _split(places: Tensor, axes: Tensor, rows: Tensor, count: int) -> list[Tensor]:
    """Cuts across the axis that best follows the direction of greatest spread."""
    if count == 1:
        return [rows.sort().values]
    centred = places[rows] - places[rows].mean(0)
    position = centred @ centred[0]
    for _ in range(POWER_ITERATIONS):
        position = centred @ functional.normalize(position @ centred, dim=0)
    own = axes[rows]
    likeness = (position @ functional.normalize(own - own.mean(0), dim=0, eps=1e-3)).abs()
    # Channels of one column can tie, and the first of them is the finest.
    best = (likeness >= 0.99 * likeness.max()).nonzero()[0, 0]
    rows, lower = rows[own[:, best].argsort(stable=True)], count // 2
    cut = len(rows) * lower // count
    return _split(places, axes, rows[:cut], lower) + _split(places, axes, rows[cut:], count - lower)
