"""The causes at the roots of a graph: how a table's rows came to be chosen."""

import torch
from torch import Tensor

from pfnbench.priors.draws import Draws, standardise


def survey(draws: Draws, group: Tensor, width: int) -> Tensor:
    """Independent or correlated causes, which rows of one group share in part."""
    rows = len(group)
    values = draws.normal(rows, width) if draws.chance(0.6) else standardise(draws.unit(rows, width))
    if draws.chance(0.5):
        factors = draws.log_int(1, max(1, width // 2))
        shared = draws.normal(rows, factors) @ (draws.normal(factors, width) * draws.unit(factors, width).square())
        values = standardise(values * draws.log_uniform(0.05, 2) + standardise(shared))
    if group.any():
        spread = (draws.unit(width) < draws.random()) * draws.log_uniform(0.2, 2) + draws.choice((0, 0.03, 0.3))
        values = standardise(values[group] + spread * values.flip(0))
    return values


def experiment(draws: Draws, group: Tensor, width: int) -> Tensor:
    """Factors that were set to a few levels each, evenly or mostly to the first."""
    levels = 2 + (draws.unit(width).square() * draws.log_int(1, 12)).round()
    return (draws.unit(len(group), width).pow(draws.choice((1, 1, 2, 4))) * levels).floor()


def clusters(draws: Draws, group: Tensor, width: int) -> Tensor:
    """Clumps of unequal size and spread, as towns are on a map."""
    count = draws.log_int(2, 60)
    member = draws.weighted(draws.normal(count).exp(), len(group))
    spread = draws.log_uniform(0.05, 1.2) * (draws.normal(count, width) / 2).exp()
    return draws.normal(count, width)[member] + spread[member] * draws.normal(len(group), width)


def trajectory(draws: Draws, group: Tensor, width: int) -> Tensor:
    """Noisy readings of a system as it moves along a smooth path."""
    waves, time = 24, draws.unit(len(group), 1) * draws.log_uniform(3, 100)
    path = torch.sin(time * draws.normal(waves).exp() + 2 * torch.pi * draws.unit(waves)) @ draws.normal(waves, width)
    return standardise(path) + draws.log_uniform(0.02, 0.7) * draws.normal(len(group), width)


ROOTS = {survey: 0.55, experiment: 0.15, clusters: 0.2, trajectory: 0.1}


def any_root(draws: Draws, group: Tensor, width: int) -> Tensor:
    return standardise(draws.choices(list(ROOTS), list(ROOTS.values()))[0](draws, group, width))
