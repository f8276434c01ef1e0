"""Symmetric matrices as strips of their lower triangle, which halves the work and keeps it in the cache."""

import itertools
from dataclasses import dataclass

import torch
from torch import Tensor

STRIP_ROWS = 160
MOST_STRIPS = 24


def strips(size: int) -> list[tuple[slice, slice]]:
    """Each strip's rows and columns. A strip ends with its whole block of the diagonal."""
    count = min(MOST_STRIPS, max(1, size // STRIP_ROWS))
    edges = [size * index // count for index in range(count + 1)]
    return [(slice(top, bottom), slice(bottom)) for top, bottom in itertools.pairwise(edges)]


@dataclass(frozen=True)
class Symmetric:
    pieces: list[Tensor]  # one for each of `strips`

    def lower_triangle(self) -> Tensor:
        """Above it, the entries are arbitrary."""
        size = self.pieces[-1].shape[1]
        matrix = self.pieces[-1].new_empty(size, size)
        for place, piece in zip(strips(size), self.pieces, strict=True):
            matrix[place] = piece
        return matrix

    def __matmul__(self, values: Tensor) -> Tensor:
        product = torch.empty_like(values)
        for (down, across), piece in zip(strips(len(values)), self.pieces, strict=True):
            product[down] = piece @ values[across]
            product[: down.start].addmm_(piece[:, : down.start].T, values[down])
        return product
