"""The kernel that the network sets, and its predictions."""

from dataclasses import dataclass, fields, replace

import torch
from torch import Tensor

from pfnbench.models.kernel.algebra import dot_products
from pfnbench.models.kernel.rows import Pairs, Rows, equal_pairs, matching_codes
from pfnbench.models.kernel.symmetric import strips

SMOOTH, ROUGH, ADDITIVE = range(3)
TILE_COLUMNS = 1024
WIDE_CHANNELS, LONG_ROWS = 600, 2000
# Keeps the rough kernel's square root differentiable, and clear of rounding in the distances.
ROUGH_FLOOR = 1e-3


@dataclass(frozen=True)
class Points:
    """Rows as one kernel sees them. For each of its three parts there are the weighted dense channels, the weights of
    the codes, and the squared length of both together."""

    places: list[Tensor]
    code_weights: list[Tensor]
    lengths: list[Tensor]
    codes: Tensor
    key: Tensor

    def __getitem__(self, index: slice | Tensor) -> "Points":
        places, lengths = [part[index] for part in self.places], [part[index] for part in self.lengths]
        return Points(places, self.code_weights, lengths, self.codes[index], self.key[index])

    def to(self, dtype: torch.dtype) -> "Points":
        cast = ([part.to(dtype) for part in parts] for parts in (self.places, self.code_weights, self.lengths))
        return Points(next(cast), next(cast), next(cast), self.codes, self.key)


@dataclass(frozen=True)
class Moments:
    mean: Tensor  # [rows, targets]
    variance: Tensor  # [rows]

    @property
    def score(self) -> Tensor:
        return self.mean / self.variance.sqrt()[:, None]

    def __getitem__(self, index: slice | Tensor) -> "Moments":
        return Moments(self.mean[index], self.variance[index])

    def to(self, dtype: torch.dtype) -> "Moments":
        return Moments(self.mean.to(dtype), self.variance.to(dtype))


@dataclass(frozen=True)
class Parts:
    """A kernel matrix, with the pieces that gradients and the head reuse."""

    total: Tensor
    smooth: Tensor
    smooth_base: Tensor  # 1 + d²_smooth / shape
    rough: Tensor
    rough_distance: Tensor
    copies: Pairs
    matches: Pairs
    match_channel: Tensor


@dataclass(frozen=True)
class _Products:
    """Between two sets of points, of which the `matches` share a code in a `channel`."""

    left: Points
    right: Points
    matches: Pairs
    channel: Tensor

    def products(self, part: int, factor: float) -> Tensor:
        matrix = dot_products(factor * self.left.places[part], self.right.places[part])
        if len(self.channel):
            matrix.index_put_(self.matches, factor * self.left.code_weights[part][self.channel], accumulate=True)
        return matrix

    def squared_distance(self, part: int, offset: float) -> Tensor:
        distance = self.products(part, -2).add_(self.right.lengths[part])
        return distance.add_(self.left.lengths[part][:, None] + offset).clamp_(min=offset)


def _weighted(channels: Tensor, weights: Tensor) -> Tensor:
    """Without the channels of weight zero."""
    if weights.all():
        return channels * weights.sqrt()
    used = weights.nonzero()[:, 0]
    return channels.index_select(1, used).mul_(weights[used].sqrt())


@dataclass(frozen=True)
class Kernel:
    """A rational quadratic, an exponential and an additive kernel, a constant, and a term that only copies share:

        k(a, b) = smooth_scale · (1 + d²_smooth / shape)^(−shape) + rough_scale · exp(−d_rough)
                  + Σ_c weights[additive, c] · a_c · b_c + 1 + copy_scale · [a copies b],

    where d²_part = Σ_c weights[part, c] · (a_c − b_c)², over the channels c.
    """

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
        return Kernel(**{field.name: getattr(self, field.name).to(dtype) for field in fields(self)})

    def pruned(self, rows: Rows) -> "Kernel":
        """On wide or long tables, zeroes each kernel's lightest channels, while together they are small beside both
        the rest of the kernel and the noise."""
        if rows.dense.shape[1] < WIDE_CHANNELS and len(rows) <= LONG_ROWS:
            return self
        spread, order = (self.weights * rows[: 2 * LONG_ROWS].squares().mean(0)).sort()
        scales = torch.stack([self.smooth_scale, self.rough_scale, torch.ones_like(self.noise)])
        allowed = torch.minimum(0.02 * spread.sum(1), 0.1 * self.noise / scales)
        # A channel that is constant among these rows may not be among the others.
        kept = (spread.cumsum(1) > allowed[:, None]) | (spread == 0)
        return replace(self, weights=self.weights * kept.scatter(1, order, kept))

    def place(self, rows: Rows) -> Points:
        by_part = (self.weights[SMOOTH] / self.shape, self.weights[ROUGH], self.weights[ADDITIVE])
        dense = rows.dense.shape[1]
        places = [_weighted(rows.dense, weights[:dense]) for weights in by_part]
        code_weights = [weights[dense:] for weights in by_part]
        lengths = [torch.linalg.vecdot(part, part) for part in places]
        if rows.codes.shape[1]:
            coded = (rows.codes != 0).to(rows.dense)
            lengths = [length + coded @ weights for length, weights in zip(lengths, code_weights, strict=True)]
        return Points(places, code_weights, lengths, rows.codes, rows.key)

    def parts(self, left: Points, right: Points) -> Parts:
        """Passes over the matrix dominate the cost, hence the in-place operations on new tensors."""
        pairs = _Products(left, right, *matching_codes(left.codes, right.codes))
        base = pairs.squared_distance(SMOOTH, 1.0)
        smooth = torch.addcmul(self.smooth_scale.log(), base.log(), -self.shape).exp_()
        distance = pairs.squared_distance(ROUGH, ROUGH_FLOOR).sqrt_()
        rough = (self.rough_scale.log() - distance).exp_()
        total = pairs.products(ADDITIVE, 1).add_(smooth).add_(rough).add_(1)
        copies = equal_pairs(left.key, right.key)
        total.index_put_(copies, self.copy_scale.expand(len(copies.down)), accumulate=True)
        return Parts(total, smooth, base, rough, distance, copies, pairs.matches, pairs.channel)

    def rough_distance(self, left: Points, right: Points) -> Tensor:
        return (
            _Products(left, right, *matching_codes(left.codes, right.codes))
            .squared_distance(ROUGH, ROUGH_FLOOR)
            .sqrt_()
        )

    @property
    def distance_weights(self) -> Tensor:
        """[channels]: how far apart each channel sets rows, in the two distance kernels together."""
        return self.weights[SMOOTH] + self.weights[ROUGH]

    def prior_variance(self, points: Points) -> Tensor:
        stationary = self.smooth_scale + self.rough_scale * torch.e ** -(ROUGH_FLOOR**0.5) + self.copy_scale + 1
        return stationary + points.lengths[ADDITIVE]

    def row_noise(self, extra: Tensor, weight: Tensor) -> Tensor:
        """A row of weight w counts as w readings. The copy term is noise too for a row without copies, so a light row
        gets more of it."""
        return (self.noise + extra) / weight + self.copy_scale * (1 / weight - 1).relu()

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


def predict(factor: Tensor, coefficients: Tensor, cross: Tensor, prior_variance: Tensor, noise: Tensor) -> Moments:
    """The posterior mean, and the variance of a new observation (Rasmussen and Williams, 2006, algorithm 2.1)."""
    explained = torch.linalg.solve_triangular(factor, cross.T.to(factor.dtype), upper=False).square().sum(0)
    return Moments(cross @ coefficients, (prior_variance - explained).relu() + noise)
