"""A monotone warp of y, and distributions that are mixtures of normals under it (Snelson et al., 2003)."""

from dataclasses import dataclass, replace
from functools import cache

import torch
from torch import Tensor

from pfnbench.models.distributions import Density, NormalMixture
from pfnbench.models.scaling import Scaler

QUADRATURE_NODES = 14


@cache
def _gauss_hermite() -> tuple[list[float], list[float]]:
    """Nodes and weights for a standard normal, by Golub and Welsch's method."""
    band = torch.arange(1, QUADRATURE_NODES, dtype=torch.float64).sqrt()
    nodes, vectors = torch.linalg.eigh(band.diag(1) + band.diag(-1))
    return nodes.tolist(), vectors[0].square().tolist()


def normal_nodes(mean: Tensor, std: Tensor) -> tuple[Tensor, Tensor]:
    """Points along a new last dimension, and weights, whose sums give expectations under a normal."""
    nodes, weights = (mean.new_tensor(part) for part in _gauss_hermite())
    return mean[..., None] + std[..., None] * nodes, weights


@dataclass(frozen=True)
class Warp:
    """y -> standardised asinh((y - centre) / width): from the identity to a logarithm, for skewed or outlying y.

    Outside `low` and `high`, the warped context's range, it goes on straight, so that its inverse cannot explode.
    """

    centre: Tensor
    width: Tensor
    mean: Tensor
    std: Tensor
    low: Tensor
    high: Tensor

    def __call__(self, y: Tensor) -> Tensor:
        inside = ((((y - self.centre) / self.width).asinh() - self.mean) / self.std).clamp(self.low, self.high)
        return inside + (y - self.invert(inside)) / self.slope(inside)

    def _angle(self, warped: Tensor) -> Tensor:
        return warped.clamp(self.low, self.high) * self.std + self.mean

    def slope(self, warped: Tensor) -> Tensor:
        """dy / dwarped."""
        return self.width * self.std * self._angle(warped).cosh()

    def invert(self, warped: Tensor) -> Tensor:
        outside = warped - warped.clamp(self.low, self.high)
        return self.centre + self.width * self._angle(warped).sinh() + self.slope(warped) * outside

    def expected(self, mean: Tensor, std: Tensor) -> Tensor:
        """The mean of y where warped y is normal. Inverting the mean alone would give the median."""
        nodes, weights = normal_nodes(mean, std)
        return self.invert(nodes) @ weights

    def in_units_of(self, scaler: Scaler) -> "Warp":
        """For y as it was before `scaler` standardised it."""
        shift, scale = scaler.shift.reshape(()), scaler.scale.reshape(())
        return replace(self, centre=shift + scale * self.centre, width=scale * self.width)


@dataclass(frozen=True)
class Warped(Density):
    inner: NormalMixture
    warp: Warp

    @property
    def mean(self) -> Tensor:
        return (self.inner.logits.softmax(-1) * self.warp.expected(self.inner.means, self.inner.stds)).sum(-1)

    @property
    def std(self) -> Tensor:
        nodes, weights = normal_nodes(self.inner.means, self.inner.stds)
        squares = (self.warp.invert(nodes) - self.mean[..., None, None]).square() @ weights
        return (self.inner.logits.softmax(-1) * squares).sum(-1).sqrt()

    def log_prob(self, y: Tensor) -> Tensor:
        warped = self.warp(y)
        return self.inner.log_prob(warped) - self.warp.slope(warped).log()

    def quantile(self, level: float | Tensor) -> Tensor:
        return self.warp.invert(self.inner.quantile(level))
