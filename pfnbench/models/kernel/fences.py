"""Tells recording errors from heavy tails: a tail thins out with distance, and errors lie beyond a gap."""

import torch
from torch import Tensor

# Distances from a column's central 92%, in widths of it.
SHOULDER, FAR = 0.5, 3.0


def error_fences(x: Tensor, categorical: Tensor) -> Tensor | None:
    """[2, columns]: the bounds beyond which a cell is an error, or None if the table's far cells are its tails.

    The table must have more far cells than cells on the shoulder. A column with no far cell gets no bounds.
    """
    low, high = x.nanquantile(x.new_tensor([0.04, 0.96]), dim=0, interpolation="nearest")
    width = (high - low).masked_fill(categorical | (high == low), torch.nan)
    distance = torch.maximum(x - high, low - x) / width
    far = distance > FAR
    if far.sum() <= ((distance > SHOULDER) & ~far).sum():
        return None
    return torch.stack([low - FAR * width, high + FAR * width]).masked_fill(~far.any(0), torch.nan)


def without_errors(x: Tensor, fences: Tensor | None) -> Tensor:
    return x if fences is None else x.masked_fill((x < fences[0]) | (x > fences[1]), torch.nan)
