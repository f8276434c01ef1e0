"""What recording does to a table: warps, units, gaps, outliers and columns that mean nothing."""

import torch
from torch import Tensor

from pfnbench.priors.draws import Draws, standardise


def warp(draws: Draws, x: Tensor) -> Tensor:
    """Monotone skews and floors, then an arbitrary origin and unit for each column."""
    width = x.shape[1]
    x = standardise(x)
    if draws.chance(0.55):
        skew = (draws.normal(width) + draws.uniform(0, 1)) * draws.uniform(0, 0.9)
        x = torch.where(skew.abs() > 0.1, torch.expm1(x.clamp(-5, 5) * skew) / skew, x)
    if draws.chance(0.15):
        x = torch.where(draws.unit(width) < draws.random(), x.clamp(min=draws.normal(width) * 0.6), x)
    return (x + draws.normal(width) * 2) * (draws.normal(width) * 2).exp()


def coarsen(draws: Draws, x: Tensor) -> Tensor:
    """Some columns become counts, readings of a coarse instrument, or sums and products of other columns."""
    x, width = standardise(x), x.shape[1]
    chosen, way = draws.unit(width) < draws.uniform(0.2, 1.3), draws.choice(("count", "round", "round", "derive"))
    if way == "count":
        overall_size = x[:, :1] * draws.choice((0, draws.uniform(0.3, 1.5)))
        recorded = ((x * draws.uniform(0.3, 1.2) + overall_size).clamp(-6, 6) + 1.5 * draws.normal(width)).exp().floor()
    elif way == "round":
        recorded = (x * (3.5 * draws.unit(width)).exp()).round()
    else:
        other, chosen = x[:, draws.integers(width, width)], chosen & (draws.unit(width) < 0.4)
        recorded = x + other if draws.chance(0.5) else (x + 3) * (other + 3)
    return torch.where(chosen, recorded, x)


def add_outliers(draws: Draws, x: Tensor) -> Tensor:
    hit = draws.unit(*x.shape) < draws.log_uniform(0.003, 0.04)
    return torch.where(hit, x * draws.unit(*x.shape) * draws.log_uniform(5, 1e4), x)


def add_missing(draws: Draws, x: Tensor) -> Tensor:
    """Gaps at random, or more often where the value is high."""
    rate = draws.unit(x.shape[1]).square() * draws.log_uniform(0.03, 0.7) * (draws.unit(x.shape[1]) < draws.random())
    if draws.chance(0.4):
        rate = rate * 2 * torch.sigmoid(2 * standardise(x))
    return x.masked_fill(draws.unit(*x.shape) < rate, torch.nan)


def add_irrelevant(draws: Draws, x: Tensor, categorical: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Shuffled copies of real columns."""
    source = draws.integers(x.shape[1], count)
    copies = x[:, source].gather(0, draws.unit(len(x), count).argsort(0))
    return torch.cat([x, copies], 1), torch.cat([categorical, categorical[source]])
