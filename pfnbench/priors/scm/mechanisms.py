"""How a node follows from its parents: each mechanism maps [rows, inputs] to [rows, outputs]."""

import torch
from torch import Tensor
from torch.nn import functional

from pfnbench.priors.draws import Draws, standardise

ACTIVATIONS = (
    torch.tanh,
    torch.tanh,
    torch.relu,
    torch.abs,
    torch.square,
    torch.sigmoid,
    functional.softplus,
    functional.silu,
    lambda value: torch.sin(2 * value),
    lambda value: torch.exp(-value.square()),
    lambda value: (value > 0).float(),
    lambda value: torch.exp(value.clamp(max=3) / 2),
)


def linear(draws: Draws, parents: Tensor, importance: Tensor, width: int) -> Tensor:
    return parents @ (draws.normal(len(importance), width) * importance[:, None])


def nonlinear(draws: Draws, parents: Tensor, importance: Tensor, width: int) -> Tensor:
    """A curve of each input, then a sum, sometimes with products of pairs."""
    inputs = len(importance)
    curves = standardise(draws.choice(ACTIVATIONS)(parents * draws.log_uniform(0.4, 1.5) + draws.normal(inputs) * 0.7))
    curves = torch.lerp(parents, curves, draws.unit(inputs).sqrt())
    total = standardise(linear(draws, curves, importance, width))
    if draws.chance(0.6):
        pairs = draws.log_int(1, 12)
        products = curves[:, draws.weighted(importance, pairs)] * curves[:, draws.weighted(importance, pairs)]
        total = total + draws.log_uniform(0.15, 1.5) * standardise(products @ draws.normal(pairs, width))
    return total


def network(draws: Draws, parents: Tensor, importance: Tensor, width: int) -> Tensor:
    hidden = draws.log_int(2, 32)
    weights = draws.normal(len(importance), hidden) * importance[:, None]
    if draws.chance(0.5):
        weights = weights * draws.unit(len(importance), hidden).pow(8)
    units = draws.choice(ACTIVATIONS)(
        standardise(parents @ weights) * draws.log_uniform(0.4, 2) + draws.normal(hidden) * 0.6
    )
    if draws.chance(0.2):
        units = units * units.roll(1, 1)
    return units @ (draws.normal(hidden, width) * draws.unit(hidden, 1))


def trees(draws: Draws, parents: Tensor, importance: Tensor, width: int) -> Tensor:
    """A sum of decision trees; each inner node adds to the value, so that early splits matter most."""
    count, depth = draws.log_int(1, 24), draws.randint(1, 5)
    nodes = 2 ** (depth + 1)
    column = draws.weighted(importance, count * nodes)
    threshold = parents[draws.integers(len(parents), count * nodes), column]
    value = draws.normal(count, nodes, width) * (0.1 + draws.unit(count, 1, 1).square())
    first = torch.arange(count) * nodes
    node = torch.ones(len(parents), count, dtype=torch.long)
    total, decay = torch.zeros(len(parents), width), draws.uniform(0.6, 1.6)
    for level in range(depth):
        node = 2 * node + (parents.gather(1, column[first + node]) > threshold[first + node])
        total = total + decay**level * value.flatten(0, 1)[first + node].sum(1)
    return total


def waves(draws: Draws, parents: Tensor, importance: Tensor, width: int) -> Tensor:
    """A draw from a Gaussian process, by random Fourier features; a spread of frequencies makes it rough."""
    count = 96
    frequencies = draws.normal(len(importance), count) * (importance / importance.norm())[:, None]
    frequencies = frequencies * draws.log_uniform(0.4, 2) * (draws.normal(count) * draws.uniform(0, 1.2)).exp()
    return torch.cos(parents @ frequencies + draws.unit(count) * 2 * torch.pi) @ draws.normal(count, width)


def prototypes(draws: Draws, parents: Tensor, importance: Tensor, width: int) -> Tensor:
    """Rows take after the nearest of a few prototypes."""
    points = parents * importance / importance.norm()
    centres = points[draws.integers(len(points), draws.log_int(3, 48))]
    closeness = 2 * points @ centres.T - centres.square().sum(1)
    return (closeness * draws.log_uniform(1, 20)).softmax(1) @ draws.normal(len(centres), width)


MECHANISMS = {linear: 0.16, nonlinear: 0.22, network: 0.22, trees: 0.2, waves: 0.12, prototypes: 0.08}


def apply_mechanism(draws: Draws, parents: Tensor, width: int) -> Tensor:
    """A random mechanism, in which anything from a few to all of the inputs matter."""
    importance = draws.unit(parents.shape[1]).pow(draws.log_uniform(0.3, 8)) + 1e-6
    if draws.chance(0.15):
        importance[draws.permutation(len(importance))[draws.randint(1, 6) :]] = 0
    mechanism = draws.choices(list(MECHANISMS), list(MECHANISMS.values()))[0]
    return standardise(mechanism(draws, parents, importance / importance.max(), width)).clamp(-8, 8)


def noise(draws: Draws, rows: int, width: int) -> Tensor:
    """Unit-scale noise, now and then with heavy tails."""
    values = draws.normal(rows, width)
    if draws.chance(0.25):
        values = values * (draws.normal(rows, width) * draws.uniform(0.2, 0.7)).exp() * 0.8
    return values
