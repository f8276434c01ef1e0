"""Cuts a long table into blocks of neighbouring rows, so that a round can read every row in linear time.

Rows in different blocks are treated as independent. Neighbours share a block, so the sum of the blocks' likelihoods
sees the table's short-range structure at its full density, as in a block composite likelihood (Stein, 2013).
"""

import torch
from torch import Tensor
from torch.nn import functional

from pfnbench.models.kernel.gram import Kernel
from pfnbench.models.kernel.ordering import scramble
from pfnbench.models.kernel.rows import Rows, first_places

POWER_ITERATIONS, DECIDING_ROWS = 4, 400
# The levels of so many columns get a random coordinate each, of this spread relative to their weight.
LEVEL_COLUMNS, LEVEL_SPREAD = 4, 0.7


def scattered(integers: Tensor) -> Tensor:
    """A number for each integer, as if drawn uniformly with mean 0 and variance 1."""
    return ((scramble(integers) & 0xFFFFFF) / 0xFFFFFF - 0.5) * 12**0.5


def cut_into_blocks(kernel: Kernel, rows: Rows, count: int) -> list[Tensor]:
    """Each block's rows. They are near under the kernel, and rows of one rare category tend to stay together."""
    if count == 1:
        return [torch.arange(len(rows), device=rows.key.device)]
    dense = rows.dense.shape[1]
    places, axes = rows.dense * kernel.distance_weights[:dense].sqrt(), rows.axes()
    weights = kernel.weights[:, dense:].sum(0)
    if len(weights):
        heaviest = (weights * (rows.codes != 0).sum(0)).topk(min(LEVEL_COLUMNS, len(weights))).indices
        firsts = torch.stack([first_places(codes) for codes in rows.codes[:, heaviest].T], 1)
        shared = torch.stack([first.bincount()[first] > 1 for first in firsts.T], 1) & (rows.codes[:, heaviest] != 0)
        levels = scattered(firsts).to(places) * shared
        places = torch.cat([places, levels * LEVEL_SPREAD * weights[heaviest].sqrt()], 1)
        axes = torch.cat([axes, levels], 1)
    return neighbourhoods(places, axes, count)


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
    some = rows[:: 1 + len(rows) // DECIDING_ROWS]
    centred = places[some] - places[some].mean(0)
    position = centred @ centred[0]
    for _ in range(POWER_ITERATIONS):
        position = centred @ functional.normalize(position @ centred, dim=0)
    own = axes[some]
    likeness = (position @ functional.normalize(own - own.mean(0), dim=0, eps=1e-3)).abs()
    # Channels of one column can tie, and the first of them is the finest.
    best = (likeness >= 0.99 * likeness.max()).nonzero()[0, 0]
    rows, lower = rows[axes[rows, best].argsort(stable=True)], count // 2
    cut = len(rows) * lower // count
    return _split(places, axes, rows[:cut], lower) + _split(places, axes, rows[cut:], count - lower)
