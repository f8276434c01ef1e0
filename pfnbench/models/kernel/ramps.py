"""A numeric column as ramps from 0 to 1 between its quantiles, the piecewise-linear encoding of Gorishniy et al."""

import torch
from torch import Tensor

FEWEST_STEPS, USUAL_STEPS, MOST_STEPS = 3, 8, 28
MOST_STEP_CHANNELS = 1000


def quantile_knots(z: Tensor, steps: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each column's knots [columns, steps + 1], their mid-ranks, and its number of distinct values.

    Knots follow both the rows and the distinct values, so a column that is mostly zero still resolves the rest.
    They lie closer together in the tails.
    """
    ordered = z.T.nan_to_num(torch.inf).sort().values.contiguous()
    present = ordered.isfinite().sum(1, keepdim=True)
    distinct = torch.nn.functional.pad((ordered.diff() > 0).cumsum(1), (1, 0))
    changes = distinct.gather(1, present - 1)
    position = (torch.arange(len(z), device=z.device) / (present - 1) + distinct / changes).to(z.dtype) / 2
    even = torch.linspace(0, 1, steps + 1).to(z)
    levels = torch.lerp(even, (1 - torch.cos(torch.pi * even)) / 2, 0.5).expand(len(ordered), -1)
    knots = ordered.gather(1, torch.searchsorted(position, levels - 1e-6).minimum(present - 1))
    ranks = (torch.searchsorted(ordered, knots) + torch.searchsorted(ordered, knots, right=True)) / (2 * present)
    return knots, ranks.to(z.dtype), changes[:, 0] + 1


class Ramps:
    """Maps z [rows, columns] to ramps [rows, ramps]. `column` says which column each ramp reads."""

    def __init__(self, z: Tensor, dtype: torch.dtype) -> None:
        # More rows can support finer steps.
        supported = max(USUAL_STEPS, round(0.55 * len(z) ** 0.5))
        steps = max(FEWEST_STEPS, min(supported, MOST_STEPS, MOST_STEP_CHANNELS // max(1, z.shape[1])))
        knots, ranks, self.distinct = quantile_knots(z, steps)
        self.column, step = (knots.diff() > 1e-9).nonzero().T
        self.start, self.width = knots[self.column, step].to(dtype), knots.diff()[self.column, step].to(dtype)
        self.rise = torch.special.ndtri(ranks.clamp(0.01, 0.99)).diff()[self.column, step].to(dtype)
        self.place = ((ranks[:, 1:] + ranks[:, :-1])[self.column, step] - 1).abs().to(dtype)

    def __call__(self, z: Tensor) -> Tensor:
        return z.index_select(1, self.column).sub_(self.start).div_(self.width).clamp_(0, 1)

    def ranks(self, ramps: Tensor) -> Tensor:
        """[rows, columns]: each value's rank, as a normal quantile up to a constant."""
        return ramps.new_zeros(len(ramps), len(self.distinct)).index_add(1, self.column, ramps * self.rise)
