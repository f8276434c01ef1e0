"""Tells recording errors from heavy tails: a tail thins out with distance, and errors lie beyond a gap."""

import torch
from torch import Tensor

from pfnbench.models.scaling import central_range

# Distances from a column's central 92%, in widths of it.
SHOULDER, FAR = 0.5, 3.0
# With no error in the context, a query this many ranges beyond a column's range is as likely an error as real.
EVEN_ODDS_RANGES = 15.0
# The context is expected to hold about this many real cells one width out; the number falls with the distance squared.
REAL_AT_ONE_WIDTH = 0.3
# How much an error says about errors of any other size, beside the 1 that it says about its own.
ANY_SIZE = 0.005
MOST_EXAMPLES = 256


class FarCells:
    """Which of the context's cells are errors, and how likely a query's cell is to be one.

    Far cells are errors where they outnumber the cells on the shoulder, in their column or in the whole table.
    """

    def __init__(self, x: Tensor, categorical: Tensor) -> None:
        self.low, self.high = central_range(x)
        self.width = (self.high - self.low).masked_fill(categorical | (self.high == self.low), torch.nan)
        distance = self._distance(x)
        far = distance.abs() > FAR
        far_count, shoulder_count = far.sum(0), ((distance.abs() > SHOULDER) & ~far).sum(0)
        self.errors = far & ((far_count > shoulder_count) | (far_count.sum() > shoulder_count.sum()))

        accepted = x.masked_fill(self.errors, torch.nan)
        self.lowest, self.highest = accepted.nan_to_num(torch.inf).amin(0), accepted.nan_to_num(-torch.inf).amax(0)
        self.range = (self.highest - self.lowest).masked_fill(categorical | (self.highest <= self.lowest), torch.nan)
        self.example_size = distance[self.errors][:MOST_EXAMPLES].asinh()
        self.example_column = self.errors.nonzero()[:MOST_EXAMPLES, 1]
        self.errors_per_example = int(self.errors.sum()) / max(1, len(self.example_size))

    def _distance(self, x: Tensor) -> Tensor:
        """Signed, and zero in the centre."""
        return (x - x.clamp(self.low, self.high)) / self.width

    def error_probability(self, x: Tensor) -> Tensor:
        """For each cell of new rows. It rises smoothly from zero at the edge of the context's accepted range."""
        beyond = ((x - x.clamp(self.lowest, self.highest)).abs() / self.range).nan_to_num().clamp(max=1e6)
        row, column = beyond.nonzero().T
        distance = self._distance(x)[row, column].nan_to_num().clamp(-1e6, 1e6)
        # Errors of like size count half for their own column, and half for all columns alike.
        likeness = (-0.5 * (distance.asinh()[:, None] - self.example_size).square()).exp() + ANY_SIZE
        relevance = ((column[:, None] == self.example_column) + 1 / self.width.isfinite().sum().clamp(min=1)) / 2
        like_errors = (likeness * relevance).sum(1) * self.errors_per_example
        odds = like_errors * distance.square() / REAL_AT_ONE_WIDTH * (beyond[row, column] / 0.1).clamp(max=1)
        odds = odds + (beyond[row, column] / EVEN_ODDS_RANGES) ** 3
        return torch.zeros_like(x).index_put((row, column), odds / (1 + odds))
