"""Corrects the network's moves on tables longer than those that it was trained on.

The network shrinks a weak column's weights and takes large steps on a strong one's, as suits short tables. With many
rows, it would then miss columns whose gradient is clear, and overshoot on the others. So where the rows determine a
column's weight, its channels move together by MacKay's fixed-point step, log(fit / complexity). The step is multiplied
by a rate that grows while the gradient keeps its sign (Riedmiller and Braun, 1993). The network still shares the weight
among the column's channels.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from pfnbench.models.kernel.statistics import sum_by_column

# The correction sets in between these numbers of rows.
FIRST_ROWS, FULL_ROWS = 2000, 5000
FIRST_RATE, RATE_GROWTH, HIGHEST_RATE, LONGEST_STEP = 1.2, 1.7, 4.0, 2.0
# A column of this complexity, which is about its degrees of freedom, is half determined.
HALF_DETERMINED = 2.0


@dataclass(frozen=True)
class FixedPointSteps:
    """The last round's step and rate, each [columns, kernels]."""

    step: Tensor
    rate: Tensor

    @classmethod
    def start(cls, columns: int, like: Tensor) -> "FixedPointSteps":
        zeros = like.new_zeros(columns, like.shape[1])
        return cls(zeros, zeros)

    def correct(self, move: Tensor, gradient: Tensor, column: Tensor, rows: int) -> tuple[Tensor, "FixedPointSteps"]:
        """What to add to the network's `move` [channels, kernels], and the next round's steps.

        `gradient` [channels, kernels, 2] has each weight's fit and complexity, and `column` each channel's column.
        """
        columns, own_complexity = len(self.step), gradient[..., 1].abs()
        gain = sum_by_column(gradient[..., 0] - gradient[..., 1], column, columns)
        complexity = sum_by_column(own_complexity, column, columns) + 1e-9
        step = (1 + gain / complexity).clamp(min=0.1).log()
        # The rate changes smoothly, so that a table's last digits cannot move it.
        agreement = torch.tanh(step * self.step / 0.02)
        growth = torch.where(agreement > 0, RATE_GROWTH**agreement, HIGHEST_RATE**agreement)
        rate = (self.rate * growth).clamp(FIRST_RATE, HIGHEST_RATE)

        networks_step = sum_by_column(own_complexity * move, column, columns) / complexity
        trust = complexity / (complexity + HALF_DETERMINED) * min(1, (rows - FIRST_ROWS) / (FULL_ROWS - FIRST_ROWS))
        correction = trust * ((rate * step).clamp(-LONGEST_STEP, LONGEST_STEP) - networks_step)
        return correction[column], FixedPointSteps(step, rate)
