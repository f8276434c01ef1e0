"""Cuts a long table into blocks of neighbouring rows, so that a round can read every row in linear time.

Rows in different blocks are treated as independent. Neighbours share a block, so the sum of the blocks' likelihoods
sees the table's short-range structure at its full density, as in a block composite likelihood (Stein, 2013).
"""

import torch
from torch import Tensor

POWER_ITERATIONS = 4


def neighbourhoods(places: Tensor, count: int) -> list[Tensor]:
    """The indices of `count` equal blocks of `places` [rows, dimensions], each in rising order."""
    return _split(places, torch.arange(len(places), device=places.device), count)


def _split(places: Tensor, rows: Tensor, count: int) -> list[Tensor]:
    """Cuts across the direction of greatest spread."""
    if count == 1:
        return [rows.sort().values]
    centred = places[rows] - places[rows].mean(0)
    position = centred @ centred[0]
    for _ in range(POWER_ITERATIONS):
        position = centred @ torch.nn.functional.normalize(position @ centred, dim=0)
    rows, lower = rows[position.argsort(stable=True)], count // 2
    cut = len(rows) * lower // count
    return _split(places, rows[:cut], lower) + _split(places, rows[cut:], count - lower)
