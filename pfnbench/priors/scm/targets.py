"""The label: a last node of the graph, read as a number or as a class."""

import torch
from torch import Tensor

from pfnbench.priors.draws import Draws, standardise
from pfnbench.priors.scm.mechanisms import apply_mechanism, noise, nonlinear, prototypes, waves


def layered_signal(draws: Draws, parents: Tensor, width: int) -> Tensor:
    """One or two mechanisms deep."""
    inputs = parents if draws.chance(0.65) else apply_mechanism(draws, parents, draws.randint(2, 8))
    signal = apply_mechanism(draws, inputs, width)
    if draws.chance(0.5):
        signal = standardise(signal + draws.log_uniform(0.2, 3) * apply_mechanism(draws, parents, width))
    return signal


def mixed_signal(draws: Draws, parents: Tensor, width: int) -> Tensor:
    """A curved function of a few directions that lie along no column, so that no weighting of columns finds them."""
    directions = draws.log_int(1, 4)
    # Dividing by the correlations keeps the directions from all following the columns' few strong components.
    correlations = parents.T @ parents / len(parents) + draws.log_uniform(0.1, 3) * torch.eye(parents.shape[1])
    loadings = torch.linalg.solve(correlations, parents.T @ draws.normal(len(parents), directions))
    mixtures = standardise(parents @ loadings) * draws.uniform(1, 2)
    mechanism = draws.choice((nonlinear, waves, waves, prototypes))
    return standardise(mechanism(draws, mixtures, torch.ones(directions), width)).clamp(-8, 8)


def pure_interaction(draws: Draws, parents: Tensor, width: int) -> Tensor:
    """A product of waves along two or three columns, as on a checkerboard, so that no column alone shows anything."""
    factors = parents[:, draws.permutation(parents.shape[1])[: draws.choice((2, 2, 2, 3))]]
    ranks = (factors[:, :, None] > factors[:200].T).float().mean(2)
    half_waves = 2 + draws.integers(3 if factors.shape[1] < 3 else 1, factors.shape[1])
    sides = torch.sin(torch.pi * half_waves * (ranks + 1e-3))
    sides = standardise(sides.sign() if draws.chance(0.5) else sides)
    signal = sides.prod(1, keepdim=True) * draws.normal(width)
    return standardise(standardise(signal) + draws.log_uniform(0.02, 1) * apply_mechanism(draws, parents, width))


def add_noise(draws: Draws, score: Tensor, parents: Tensor, group: Tensor) -> Tensor:
    """An effect of the row's group, and noise that may vary with the parents."""
    width = score.shape[1]
    if group.any() and draws.chance(0.7):
        score = standardise(score + draws.log_uniform(0.2, 1.2) * draws.normal(len(group), width)[group])
    level = draws.choices(((0.005, 0.1), (0.1, 0.8), (0.6, 2.5)), (0.27, 0.55, 0.18))[0]
    errors = noise(draws, len(parents), width) * draws.log_uniform(*level)
    if draws.chance(0.25):
        errors = errors * (apply_mechanism(draws, parents, 1).clamp(-2.5, 2.5) * draws.uniform(0.2, 0.7)).exp()
    return standardise(score + errors)


def regression_target(draws: Draws, score: Tensor) -> Tensor:
    """Skewed, bounded, rounded or contaminated, as measured quantities are."""
    target = score[:, 0]
    shape = draws.random()
    if shape < 0.3:
        target = (target.clamp(-4, 4) * draws.uniform(0.15, 1.1)).exp() * draws.choice((1, 1, 1, 1, -1))
    elif shape < 0.37:
        target = torch.sigmoid(target * draws.uniform(1, 3) + draws.gauss(0, 1))
    elif shape < 0.42:
        target = torch.nn.functional.softplus(target + draws.gauss(0.5, 0.5), beta=6)
    target = standardise(target[:, None])[:, 0]
    if draws.chance(0.08):
        target = (target * draws.log_uniform(1.5, 8)).round()
    if draws.chance(0.06):
        hit = draws.unit(len(target)) < draws.uniform(0.005, 0.03)
        target = torch.where(hit, (target + draws.uniform(0, 3)) * draws.unit(len(target)) * 10, target)
    return target


def amounts(draws: Draws, score: Tensor) -> Tensor:
    """Counts, heavy-tailed sizes, or sizes that are often exactly zero, as visits, incomes and claims are."""
    score, sort = score[:, 0].clamp(-4, 4), draws.choice(("count", "size", "size or zero"))
    if sort == "count":
        return torch.poisson((score * draws.uniform(0.3, 1.3) + draws.uniform(-1, 3)).exp(), draws.generator)
    size = (score * draws.uniform(0.2, 1.2) + draws.normal(len(score)) * draws.log_uniform(0.1, 1.5)).exp()
    if sort == "size":
        return size
    propensity = score + draws.normal(len(score)) * draws.log_uniform(0.1, 2)
    return size * (propensity > propensity.quantile(draws.uniform(0.05, 0.6)))


def class_labels(draws: Draws, score: Tensor, classes: int) -> Tensor:
    """Ordered bands of one score, or the largest of several; both with unequal class sizes."""
    if score.shape[1] > 1:
        labels = (score + draws.normal(classes) * draws.uniform(0, 0.8)).argmax(1)
    else:
        if classes == 2:
            shares = torch.tensor([draws.uniform(0.2, 0.5) if draws.chance(0.6) else draws.log_uniform(0.015, 0.2)])
        else:
            sizes = (draws.normal(classes) * draws.uniform(0, 1)).softmax(0)
            shares = sizes.cumsum(0)[:-1].clamp(max=1)
        labels = torch.bucketize(score[:, 0].contiguous(), score[:, 0].quantile(shares))
    return labels


def mislabel(draws: Draws, labels: Tensor) -> Tensor:
    """Some rows take another row's label."""
    wrong = draws.unit(len(labels)) < draws.log_uniform(0.005, 0.2)
    return torch.where(wrong, labels[draws.permutation(len(labels))], labels)
