"""The networks' inputs are named tuples of tensors, so that each has a name and the layers' widths follow from them."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor


def stack(features: Iterable[Tensor]) -> Tensor:
    """Along a new last dimension, after broadcasting."""
    return torch.stack(torch.broadcast_tensors(*features), -1)


def width_of(*groups: Any) -> int:
    return sum(len(group._fields) for group in groups)


def scaled_log(values: Tensor) -> Tensor:
    """Brings positive values from 1e-4 to 1e4 into about ±2."""
    return (values + 1e-4).log() / 4
