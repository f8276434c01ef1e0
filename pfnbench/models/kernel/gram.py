"""The kernel that the network sets, and its exact solve."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

SMOOTH, ROUGH, ADDITIVE = range(3)
BLOCK_ROWS = 1024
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

    def to(self, dtype: torch.dtype) -> "Rows":
        return Rows(self.channels.to(dtype), self.key)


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


def _weighted(left: Rows, right: Rows, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Both sides' channels and their weights, without those of weight zero."""
    if len(weights) < WIDE_CHANNELS or weights.all():
        return left.channels, right.channels, weights
    used = weights.nonzero()[:, 0]
    return left.channels.index_select(1, used), right.channels.index_select(1, used), weights[used]


def _squared_distance(left: Tensor, right: Tensor, weights: Tensor, offset: float) -> Tensor:
    lengths = (left.square() @ weights + offset)[:, None] + right.square() @ weights
    return lengths.addmm_(left * weights, right.T, alpha=-2).clamp_(min=offset)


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

    def parts(self, left: Rows, right: Rows) -> Parts:
        """Passes over the matrix dominate the cost, hence the in-place operations."""
        base = _squared_distance(*_weighted(left, right, self.weights[SMOOTH] / self.shape), 1.0)
        smooth = torch.addcmul(self.smooth_scale.log(), base.log(), -self.shape).exp_()
        distance = _squared_distance(*_weighted(left, right, self.weights[ROUGH]), ROUGH_FLOOR).sqrt_()
        rough = (self.rough_scale.log() - distance).exp_()
        down, across, weights = _weighted(left, right, self.weights[ADDITIVE])
        total = (smooth + rough).addmm_(down * weights, across.T).add_(1)
        copies = _equal_keys(left.key, right.key)
        total.index_put_(copies, self.copy_scale.expand(len(copies[0])), accumulate=True)
        return Parts(total, smooth, base, rough, distance, copies)

    def prior_variance(self, rows: Rows) -> Tensor:
        stationary = self.smooth_scale + self.rough_scale * torch.e ** -(ROUGH_FLOOR**0.5) + self.copy_scale + 1
        return stationary + rows.channels.square() @ self.weights[ADDITIVE]

    def lower_triangle(self, rows: Rows) -> Tensor:
        """All that a Cholesky factorisation reads, built in blocks to bound memory."""
        if len(rows) <= BLOCK_ROWS:
            return self.parts(rows, rows).total
        matrix = rows.channels.new_zeros(len(rows), len(rows))
        for top in range(0, len(rows), BLOCK_ROWS):
            for left in range(0, top + 1, BLOCK_ROWS):
                down, across = slice(top, top + BLOCK_ROWS), slice(left, left + BLOCK_ROWS)
                matrix[down, across] = self.parts(rows[down], rows[across]).total
        return matrix


def factorise(matrix: Tensor, noise: Tensor) -> Tensor:
    """The Cholesky factor of `matrix` plus noise, which is added in place and raised until the factor exists."""
    diagonal = matrix.diagonal()
    jitter = 1e-6 * diagonal.detach().mean()
    diagonal += noise
    for attempt in range(7):
        factor, failed = torch.linalg.cholesky_ex(matrix)
        if not failed and factor.diagonal().isfinite().all():
            return factor
        diagonal += jitter * 10**attempt
    raise FloatingPointError("The kernel matrix could not be factorised, even with added noise.")


def predict(kernel: Kernel, factor: Tensor, coefficients: Tensor, cross: Tensor, rows: Rows) -> tuple[Tensor, Tensor]:
    """The posterior mean [rows, targets] and the variance [rows] of a new observation."""
    explained = torch.linalg.solve_triangular(factor, cross.T.to(factor.dtype), upper=False).square().sum(0)
    return cross @ coefficients, (kernel.prior_variance(rows) - explained).relu() + kernel.noise
