"""A monotone warp of y, and distributions that are mixtures of normals under it (Snelson et al., 2003)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import torch
from torch import Tensor

from pfnbench.models.distributions import Density, NormalMixture
from pfnbench.models.scaling import Scaler

QUADRATURE_NODES = 14
# The search for a mixture's mean: how many standard deviations it may move the mixture, and in how many steps.
LARGEST_SHIFT, MOST_STEPS = 6.0, 30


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
    Whatever the inverse would put below `floor` lands on it, as in Tobin's censored regression.
    """

    centre: Tensor
    width: Tensor
    mean: Tensor
    std: Tensor
    low: Tensor
    high: Tensor
    floor: float = -torch.inf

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
        return (self.centre + self.width * self._angle(warped).sinh() + self.slope(warped) * outside).clamp(
            min=self.floor
        )

    def expected(self, mean: Tensor, std: Tensor) -> Tensor:
        """The mean of y where warped y is normal. Inverting the mean alone would give the median."""
        nodes, weights = normal_nodes(mean, std)
        return self.invert(nodes) @ weights

    def in_units_of(self, scaler: Scaler, floor: float) -> "Warp":
        """For y as it was before `scaler` standardised it, where its floor is exactly `floor`."""
        shift, scale = scaler.shift.reshape(()), scaler.scale.reshape(())
        return replace(self, centre=shift + scale * self.centre, width=scale * self.width, floor=floor)


@dataclass(frozen=True)
class Warped(Density):
    inner: NormalMixture
    warp: Warp

    def _expectation(self, function: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        """Of a function of y and its query's index. Components of weight zero only pad a mixture, and are skipped."""
        shares = self.inner.logits.softmax(-1)
        query, component = shares.nonzero().T
        nodes, weights = normal_nodes(self.inner.means[query, component], self.inner.stds[query, component])
        own = shares[query, component] * (function(self.warp.invert(nodes), query) @ weights)
        return own.new_zeros(len(shares)).index_add(0, query, own)

    @property
    def mean(self) -> Tensor:
        return self._expectation(lambda y, _: y)

    @property
    def std(self) -> Tensor:
        mean = self.mean
        return self._expectation(lambda y, query: (y - mean[query, None]).square()).sqrt()

    def log_prob(self, y: Tensor) -> Tensor:
        """At the floor it is the log of a probability. Below it, the uncensored density keeps a score finite."""
        warped, inner = self.warp(y), self.inner
        below = inner.logits.log_softmax(-1) + torch.special.log_ndtr(
            ((warped[..., None] - inner.means) / inner.stds).clamp(min=-1e3)
        )
        return torch.where(
            y == self.warp.floor, below.logsumexp(-1), inner.log_prob(warped) - self.warp.slope(warped).log()
        )

    def quantile(self, level: float | Tensor) -> Tensor:
        return self.warp.invert(self.inner.quantile(level))


def with_mean(mixture: NormalMixture, warp: Warp, wanted: Tensor) -> NormalMixture:
    """Shifts each component [queries, components] in proportion to its variance, as an exponential tilt does, until y
    has the wanted mean. So a rare, wide component carries what outliers add to the mean, and the bulk stays put.

    The mean rises with the shift, so Newton's method inside a shrinking bracket finds it.
    """
    shares = mixture.logits.softmax(1)
    spread = (shares * mixture.stds.square()).sum(1).sqrt()
    tilt = mixture.stds.square() / spread[:, None]
    nodes, weights = normal_nodes(mixture.means, mixture.stds)

    def newton_step(shift: Tensor) -> Tensor:
        moved = nodes + (shift[:, None] * tilt)[..., None]
        y = warp.invert(moved)
        derivative = (shares * tilt * (warp.slope(moved) * (y > warp.floor) @ weights)).sum(1)
        return (wanted - (shares * (y @ weights)).sum(1)) / (derivative.detach() + 1e-20)

    tolerance = torch.finfo(wanted.dtype).eps ** 0.4
    with torch.no_grad():
        shift = torch.zeros_like(wanted)
        low, high = shift - LARGEST_SHIFT, shift + LARGEST_SHIFT
        for _ in range(MOST_STEPS):
            step = newton_step(shift)
            low, high = torch.where(step > 0, shift, low), torch.where(step > 0, high, shift)
            settled = (step.abs() < tolerance) | (high - low < tolerance)
            if settled.all():
                break
            inside = (low < shift + step) & (shift + step < high)
            shift = torch.where(settled, shift, torch.where(inside, shift + step, (low + high) / 2))
    # A last step carries the gradient.
    shift = shift + newton_step(shift).clamp(-10 * tolerance, 10 * tolerance)
    return NormalMixture(mixture.logits, mixture.means + shift[:, None] * tilt, mixture.stds)
