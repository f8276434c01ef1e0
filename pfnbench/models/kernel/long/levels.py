"""The rare categories of a long table, such as customers or shops, each with a number."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pfnbench.models.kernel.rows import first_places

# The numbers of a cell that holds a common category or a gap, and of one whose category the context lacks.
NO_LEVEL, NEW_LEVEL = 0, 1


@dataclass(frozen=True)
class Levels:
    """Numbers each column's codes from 2 on, in order of appearance, so that their names do not matter."""

    codes: list[Tensor]  # for each column, sorted
    numbers: list[Tensor]

    @classmethod
    def of(cls, codes: Tensor) -> "Levels":
        """`codes` [rows, columns] are hashes, or 0 for none."""
        known, numbers = [], []
        for column in codes.T:
            distinct, order = column[first_places(column).unique()].sort()
            known.append(distinct)
            numbers.append(order + NEW_LEVEL + 1)
        return cls(known, numbers)

    @property
    def counts(self) -> list[int]:
        return [len(known) + NEW_LEVEL + 1 for known in self.codes]

    def __call__(self, codes: Tensor) -> Tensor:
        """[rows, columns]. Any further columns of `codes` are ignored."""
        found = torch.full_like(codes[:, : len(self.codes)], NO_LEVEL)
        for place, (known, numbers) in enumerate(zip(self.codes, self.numbers, strict=True)):
            column = codes[:, place].contiguous()
            index = torch.searchsorted(known, column).clamp(max=len(known) - 1)
            found[:, place] = torch.where(known[index] == column, numbers[index], NEW_LEVEL)
        return found.masked_fill(codes[:, : len(self.codes)] == 0, NO_LEVEL)
