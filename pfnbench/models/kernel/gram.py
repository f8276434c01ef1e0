"""The kernel that the network sets, and its predictions."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from pfnbench.models.kernel.algebra import dot_products
from pfnbench.models.kernel.symmetric import strips

SMOOTH, ROUGH, ADDITIVE = range(3)
TILE_COLUMNS = 1024
WIDE_CHANNELS = 600
# Keeps the rough kernel's square root differentiable, and clear of rounding in the distances.
ROUGH_FLOOR = 1e-3


@dataclass(frozen=True)
class Rows:
    """Channels [rows, channels], and a key [rows] that is equal for rows with identical features."""

    channels: Tensor
    key: Tensor

    def __getitem__(self, index: slice) -> "Rows":
        return Rows(self.channels[index], self.key[index])

    def __len__(self) -> int:
        return len(self.key)


@dataclass(frozen=True)
class Points:
    """Rows as one kernel sees them: for each of its three parts, the weighted channels and their squared length."""

    places: list[Tensor]
    lengths: list[Tensor]
    key: Tensor

    def __getitem__(self, index: slice) -> "Points":
        return Points([part[index] for part in self.places], [part[index] for part in self.lengths], self.key[index])

    def to(self, dtype: torch.dtype) -> "Points":
        return Points([part.to(dtype) for part in self.places], [part.to(dtype) for part in self.lengths], self.key)


@dataclass(frozen=True)
class Moments:
    mean: Tensor  # [rows, targets]
    variance: Tensor  # [rows]

    @property
    def score(self) -> Tensor:
        return self.mean / self.variance.sqrt()[:, None]


@dataclass(frozen=True)
class Parts:
    """A kernel matrix, with the pieces that gradients and the head reuse."""

    total: Tensor
    smooth: Tensor
    smooth_base: Tensor
    rough: Tensor
    rough_distance: Tensor
    copies: tuple[Tensor, Tensor]


def _weighted(channels: Tensor, weights: Tensor) -> Tensor:
    """Without the channels of weight zero."""
    if weights.all():
        return channels * weights.sqrt()
    used = weights.nonzero()[:, 0]
    return channels.index_select(1, used).mul_(weights[used].sqrt())


def _squared_distance(left: Points, right: Points, part: int, offset: float) -> Tensor:
    distance = dot_products(-2 * left.places[part], right.places[part]).add_(right.lengths[part])
    return distance.add_(left.lengths[part][:, None] + offset).clamp_(min=offset)


def _equal_keys(left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
    """The index pairs at which `left` equals `right`."""
    right, places = right.sort()
    first = torch.searchsorted(right, left)
    counts = torch.searchsorted(right, left, right=True) - first
    down = torch.repeat_interleave(counts)
    return down, places[torch.arange(len(down), device=down.device) + (first - counts.cumsum(0) + counts)[down]]


@dataclass(frozen=True)
class Kernel:
    """A rational quadratic, an exponential and an additive kernel, each with its own weight for every channel,
    plus a constant and a term that only copies of a row share."""

    weights: Tensor  # [3, channels]
    smooth_scale: Tensor
    rough_scale: Tensor
    copy_scale: Tensor
    noise: Tensor
    shape: Tensor

    @classmethod
    def from_logs(cls, log_weights: Tensor, log_scalars: Tensor) -> "Kernel":
        smooth, rough, copy, noise, shape = log_scalars.exp()
        return cls(log_weights.exp().T, smooth, rough, copy, noise + 1e-5 * (1 + smooth + rough), shape + 0.25)

    def to(self, dtype: torch.dtype) -> "Kernel":
        return Kernel(*(value.to(dtype) for value in vars(self).values()))

    def pruned(self, rows: Rows) -> "Kernel":
        """On wide tables, zeroes each kernel's lightest channels, while together they are small beside both the rest
        of the kernel and the noise."""
        if rows.channels.shape[1] < WIDE_CHANNELS:
            return self
        spread, order = (self.weights * rows.channels.square().mean(0)).sort()
        scales = torch.stack([self.smooth_scale, self.rough_scale, torch.ones_like(self.noise)])
        allowed = torch.minimum(0.02 * spread.sum(1), 0.1 * self.noise / scales)
        kept = spread.cumsum(1) > allowed[:, None]
        return replace(self, weights=self.weights * kept.scatter(1, order, kept))

    def place(self, rows: Rows) -> Points:
        by_part = (self.weights[SMOOTH] / self.shape, self.weights[ROUGH], self.weights[ADDITIVE])
        places = [_weighted(rows.channels, weights) for weights in by_part]
        return Points(places, [torch.linalg.vecdot(part, part) for part in places], rows.key)

    def parts(self, left: Points, right: Points) -> Parts:
        """Passes over the matrix dominate the cost, hence the in-place operations."""
        base = _squared_distance(left, right, SMOOTH, 1.0)
        smooth = torch.addcmul(self.smooth_scale.log(), base.log(), -self.shape).exp_()
        distance = _squared_distance(left, right, ROUGH, ROUGH_FLOOR).sqrt_()
        rough = (self.rough_scale.log() - distance).exp_()
        total = dot_products(left.places[ADDITIVE], right.places[ADDITIVE]).add_(smooth).add_(rough).add_(1)
        copies = _equal_keys(left.key, right.key)
        total.index_put_(copies, self.copy_scale.expand(len(copies[0])), accumulate=True)
        return Parts(total, smooth, base, rough, distance, copies)

    def prior_variance(self, points: Points) -> Tensor:
        stationary = self.smooth_scale + self.rough_scale * torch.e ** -(ROUGH_FLOOR**0.5) + self.copy_scale + 1
        return stationary + points.lengths[ADDITIVE]

    def lower_triangle(self, points: Points) -> Tensor:
        """All that a Cholesky factorisation reads; in training the whole matrix, as its gradient uses both halves."""
        if self.weights.requires_grad:
            return self.parts(points, points).total
        size = len(points.key)
        matrix = self.weights.new_empty(size, size)
        for down, across in strips(size):
            for left in range(0, across.stop, TILE_COLUMNS):
                tile = slice(left, min(left + TILE_COLUMNS, across.stop))
                matrix[down, tile] = self.parts(points[down], points[tile]).total
        return matrix


def predict(kernel: Kernel, factor: Tensor, coefficients: Tensor, cross: Tensor, points: Points) -> Moments:
    """The posterior mean, and the variance of a new observation."""
    explained = torch.linalg.solve_triangular(factor, cross.T.to(factor.dtype), upper=False).square().sum(0)
    return Moments(cross @ coefficients, (kernel.prior_variance(points) - explained).relu() + kernel.noise)
