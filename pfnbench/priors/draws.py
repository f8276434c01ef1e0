"""Random scalars and tensors, all from one torch.Generator."""

import math
import random
from collections.abc import Sequence

import torch
from torch import Tensor

Range = float | Sequence[float]


class Draws(random.Random):
    """Python's scalar draws, which are far cheaper than one-element tensors, beside torch's tensor draws.

    Both follow from the one generator. The methods that take a shape or a size return tensors.

    Example:
        draws = Draws(generator)
        x = draws.normal(draws.log_int(20, 200), 3)
    """

    def __init__(self, generator: torch.Generator) -> None:
        super().__init__(int(torch.randint(2**62, (), generator=generator)))
        self.generator = generator

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def log_uniform(self, low: float, high: float) -> float:
        return math.exp(self.uniform(math.log(low), math.log(high)))

    def log_int(self, low: int, high: int) -> int:
        return min(high, int(self.log_uniform(low, high + 1)))

    def scale(self, setting: Range) -> float:
        """A number stands for itself; a pair is a log-uniform range."""
        return self.log_uniform(*setting) if isinstance(setting, Sequence) else setting

    def count(self, setting: int | Sequence[int]) -> int:
        """A number stands for itself; a pair is a uniform range, both ends included."""
        return self.randint(*setting) if isinstance(setting, Sequence) else setting

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator)

    def unit(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self.generator)

    def integers(self, high: int, *shape: int) -> Tensor:
        return torch.randint(high, shape, generator=self.generator)

    def permutation(self, size: int) -> Tensor:
        return torch.randperm(size, generator=self.generator)

    def weighted(self, weights: Tensor, size: int) -> Tensor:
        return torch.multinomial(weights, size, replacement=True, generator=self.generator)


def largest(setting: int | Sequence[int]) -> int:
    return max(setting) if isinstance(setting, Sequence) else setting


def standardise(values: Tensor) -> Tensor:
    centred = values - values.mean(-2, keepdim=True)
    return centred / (centred.square().mean(-2, keepdim=True).sqrt() + 1e-6)
