"""An order of a table's rows and columns that follows from what they say, not from how they are written.

The rounds read the leading rows first, so the order must not move with a column's unit, the numbering of categories or
the order given. Rows and columns therefore get signatures by colour refinement (Weisfeiler and Leman): a value starts
with its rank and count, and then absorbs the signatures of the rows that hold it.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

# Up to this many copies of a row stay together; more are spread out, or a sample would hold only a few distinct rows.
BUNDLE = 8
REFINEMENTS = 2
ODD_CONSTANT = 0x632BE59BD9B4E019


def scramble(integers: Tensor) -> Tensor:
    """An integer hash, after SplitMix64. Sums of its values hash a set, whatever the order of its members."""
    integers = (integers ^ (integers >> 31)) + ODD_CONSTANT
    for multiplier in (0x2545F4914F6CDD1D, 0x5851F42D4C957F2D):
        integers = integers * multiplier
        integers = integers ^ (integers >> 29)
    return integers


def cell_hashes(values: Tensor) -> Tensor:
    """A hash of each cell's value and column. All gaps in a column are equal."""
    bits = (values.double().nan_to_num(1.2345e300) + 0.0).contiguous().view(torch.int64)
    return scramble(scramble(bits) + torch.arange(bits.shape[1], device=bits.device))


@dataclass(frozen=True)
class Ranks:
    """For each cell [rows, columns], how many cells of its column are lower, and how many equal it. Gaps rank last."""

    lower: Tensor
    equal: Tensor

    @classmethod
    def of(cls, values: Tensor) -> "Ranks":
        ordered, places = (values.nan_to_num(torch.inf) if values.is_floating_point() else values).T.sort()
        position = torch.arange(len(values), device=values.device).expand_as(places)
        starts = torch.nn.functional.pad(ordered[:, 1:] != ordered[:, :-1], (1, 0))
        lower = torch.empty_like(places).scatter(1, places, (position * starts).cummax(1).values)
        equal = torch.zeros_like(lower).scatter_add(1, lower, torch.ones_like(lower)).gather(1, lower)
        return cls(lower.T, equal.T)

    def __getitem__(self, columns: Tensor) -> "Ranks":
        return Ranks(self.lower[:, columns], self.equal[:, columns])


def cell_signatures(ranks: Ranks, ordered: Tensor) -> Tensor:
    """[rows, columns], equal for equal cells of a column. `ordered` [columns] is False where values are only names."""
    signatures = scramble(scramble(ranks.equal) + ranks.lower * ordered)
    for _ in range(REFINEMENTS):
        signatures = scramble(signatures + signatures.sum(0))
        by_row = scramble(signatures.sum(1, keepdim=True)).expand_as(signatures)
        signatures = signatures + torch.zeros_like(signatures).scatter_add(0, ranks.lower, by_row).gather(
            0, ranks.lower
        )
    return scramble(signatures + scramble(signatures).sum(0))


def sample_order(signature: Tensor, key: Tensor, tie_breakers: list[Tensor]) -> Tensor:
    """An order in which any leading rows are a fair sample. Rows of one `key` are copies, and share a signature."""
    order = torch.arange(len(key), device=key.device)
    for values in (*reversed(tie_breakers), key, signature):
        order = order[values[order].argsort(stable=True)]
    _, group, sizes = signature[order].unique_consecutive(return_inverse=True, return_counts=True)
    place_in_group = torch.arange(len(key), device=key.device) - (sizes.cumsum(0) - sizes)[group]
    bundle = place_in_group % ((sizes[group] + BUNDLE - 1) // BUNDLE)
    return order[scramble(signature[order] + bundle).argsort(stable=True)]
