"""Encoded rows, and the pairs of them that share a code."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor


@dataclass(frozen=True)
class Rows:
    """A kernel has a weight for each dense channel, and then one for each channel of codes."""

    dense: Tensor  # [rows, dense channels]
    codes: Tensor  # [rows, coded channels]: hashes that no two channels share, or 0 for none
    key: Tensor  # [rows]: equal for copies of a row
    identity: Tensor  # [rows]: equal for copies that do not even differ in an id
    mixed: int = 0  # how many of the leading dense channels mix several columns

    def __getitem__(self, index: slice | Tensor) -> "Rows":
        return Rows(self.dense[index], self.codes[index], self.key[index], self.identity[index], self.mixed)

    def __len__(self) -> int:
        return len(self.key)

    def to(self, dtype: torch.dtype) -> "Rows":
        return replace(self, dense=self.dense.to(dtype))

    def axes(self) -> Tensor:
        """[rows, channels]: the dense channels that read one column, which rows have codes, and the rows' order."""
        order = torch.arange(len(self), device=self.key.device)[:, None] / len(self)
        return torch.cat([self.dense[:, self.mixed :], self.codes != 0, order], 1)

    def squares(self) -> Tensor:
        """[rows, channels]: each channel's squared length."""
        return torch.cat([self.dense.square(), self.codes != 0], 1)


class Pairs(NamedTuple):
    """Places in a matrix."""

    down: Tensor
    across: Tensor


def equal_pairs(left: Tensor, right: Tensor) -> Pairs:
    """The indices at which `left` equals `right`, without comparing all pairs."""
    right, places = right.sort()
    first = torch.searchsorted(right, left)
    counts = torch.searchsorted(right, left, right=True) - first
    down = torch.repeat_interleave(counts)
    return Pairs(down, places[torch.arange(len(down), device=down.device) + (first - counts.cumsum(0) + counts)[down]])


def first_places(values: Tensor) -> Tensor:
    """For each of `values` [count], the place at which it first occurs."""
    distinct, group = values.unique(return_inverse=True)
    places = torch.arange(len(values), device=values.device)
    return places.new_empty(len(distinct)).scatter_reduce(0, group, places, "amin", include_self=False)[group]


def matching_codes(left: Tensor, right: Tensor) -> tuple[Pairs, Tensor]:
    """The pairs of rows that share a code, once for each code that they share, and that code's channel."""
    if not left.shape[1]:
        return Pairs(left.new_zeros(0), left.new_zeros(0)), left.new_zeros(0)
    (left_row, channel), (right_row, right_channel) = left.nonzero().T, right.nonzero().T
    found = equal_pairs(left[left_row, channel], right[right_row, right_channel])
    return Pairs(left_row[found.down], right_row[found.across]), channel[found.down]
