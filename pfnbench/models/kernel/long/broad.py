"""The broad part of a long table's function, as a linear mixed model of every row:

    y = φ · w + Σ_columns u[level] + noise,    w ~ N(0, I),    u[level] ~ N(0, the column's variance).

It is solved by backfitting, and each column's variance follows MacKay's fixed point along the way.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from pfnbench.models.kernel.algebra import factorise, inverted, solve, whitened
from pfnbench.models.kernel.gram import Moments
from pfnbench.models.kernel.long.levels import NO_LEVEL
from pfnbench.models.kernel.parallel import in_parallel
from pfnbench.models.kernel.symmetric import Symmetric, strips

# Without levels the first sweep is the solution, and the second takes out its rounding errors.
PLAIN_SWEEPS, BACKFITTING_SWEEPS = 2, 12
SUMMED_ROWS = 4096
# Of a column's effects, in the kernel's units.
STARTING_VARIANCE, LEAST_VARIANCE, HIGHEST_VARIANCE = 0.05, 1e-8, 1e4


def weighted_gram(features: Tensor, precision: Tensor) -> Tensor:
    """The lower triangle of Σ_rows precision · φ φᵀ, in float64."""

    def of_rows(rows: slice) -> Tensor:
        scaled = features[rows] * precision[rows, None].sqrt()
        pieces = [scaled[:, down].T @ scaled[:, across] for down, across in strips(features.shape[1])]
        return Symmetric(pieces).lower_triangle().tril_()

    chunks = [slice(start, start + SUMMED_ROWS) for start in range(0, len(features), SUMMED_ROWS)]
    return sum(in_parallel(of_rows, chunks), features.new_zeros((), dtype=torch.float64).expand(1, 1))


@dataclass(frozen=True)
class Effects:
    """What the rows say of one column's levels. A level's mean is its information over its whole precision.

    With several targets, the effects have a variance along each of their principal directions. Ordered classes, for
    example, vary mostly along one, and the others are then shrunk hard.
    """

    information: Tensor  # [levels, directions]: the sum of its rows' residuals times their precisions
    precision: Tensor  # [levels]: the sum of its rows' precisions
    directions: Tensor | None  # [targets, directions], found by the first fit
    shares: Tensor  # [directions]: of the residuals' variance
    prior_variance: Tensor  # [directions]
    local_variance: Tensor  # the part of that which the neighbourhoods' kernel has too, and must not count twice

    @classmethod
    def unknown(cls, levels: int, local_variance: Tensor) -> "Effects":
        zeros, one = local_variance.new_zeros(levels), local_variance.new_ones(1)
        return cls(zeros[:, None], zeros, None, one, one * (local_variance + STARTING_VARIANCE), local_variance)

    def _variances(self, precision: Tensor) -> Tensor:
        return 1 / (1 / self.prior_variance + precision[:, None])

    def means(self) -> Tensor:
        """[levels, targets]."""
        means = self.information * self._variances(self.precision)
        return means if self.directions is None else means @ self.directions.T

    def at(self, level: Tensor, own_information: Tensor | None = None, own_precision: Tensor | float = 0) -> Moments:
        """For each row, less what the row itself told."""
        assert self.directions is not None
        information = self.information[level] - (0 if own_information is None else own_information @ self.directions)
        variances = self._variances((self.precision[level] - own_precision).relu()) * (level != NO_LEVEL)[:, None]
        not_local = (1 - self.local_variance / (self.prior_variance @ self.shares)).relu()
        return Moments((information * variances) @ self.directions.T, variances @ self.shares * not_local)

    def refitted(self, level: Tensor, residual: Tensor, precision: Tensor) -> "Effects":
        """`residual` [rows, targets] is what all other terms leave."""
        information = residual.new_zeros(len(self.precision), residual.shape[1])
        information.index_add_(0, level, residual * precision[:, None])
        total = torch.zeros_like(self.precision).index_add_(0, level, precision)
        information[NO_LEVEL] = total[NO_LEVEL] = 0
        directions = self.directions
        if directions is None:
            directions = torch.linalg.eigh((information.T @ information).double()).eigenvectors.to(residual)
        information, residual, variances = information @ directions, residual @ directions, self._variances(total)
        means = information * variances
        # The kernel's variances are relative, so the effects' are measured in the unit of the residuals'.
        units = precision @ (residual * (residual - means[level])) / precision.count_nonzero() + 1e-12
        variance = means.square().sum(0) / (total @ variances * units + 1e-12)
        variance = variance.clamp(LEAST_VARIANCE, HIGHEST_VARIANCE)
        return Effects(information, total, directions, units / units.sum(), variance, self.local_variance)


@dataclass(frozen=True)
class BroadFit:
    """`context` has the fit at the rows that it was given, each without its own say in its levels' effects, and the
    variance of those effects."""

    weights: Tensor  # [landmarks, targets]
    inverse_factor: Tensor  # of the weights' precision
    effects: list[Effects]
    context: Moments

    @classmethod
    def fit(
        cls, features: Tensor, levels: Tensor, start: list[Effects], y: Tensor, precision: Tensor, gram: Tensor
    ) -> "BroadFit":
        """`levels` [rows, columns] has effects to `start` from for each column. `gram` is the `weighted_gram`."""
        factor, _ = factorise(gram.clone, gram.new_ones(()))
        weights, residual, effects = y.new_zeros(len(gram), y.shape[1]), y, list(start)
        for _ in range(BACKFITTING_SWEEPS if effects else PLAIN_SWEEPS):
            step = solve(factor, (((residual * precision[:, None]).T @ features).T - weights).double()).to(y)
            weights, residual = weights + step, residual - features @ step
            for column, level in enumerate(levels.T):
                partial = residual + effects[column].means()[level]
                effects[column] = effects[column].refitted(level, partial, precision)
                residual = partial - effects[column].means()[level]

        mean, variance = features @ weights, torch.zeros_like(precision)
        for effect, level in zip(effects, levels.T, strict=True):
            others = effect.at(level, (residual + effect.means()[level]) * precision[:, None], precision)
            mean, variance = mean + others.mean, variance + others.variance
        return cls(weights, inverted(factor).to(y), effects, Moments(mean, variance))

    def at(self, features: Tensor, levels: Tensor) -> Moments:
        """For new rows. The variance is that of their levels' effects."""
        mean, variance = features @ self.weights, features.new_zeros(len(features))
        for effect, level in zip(self.effects, levels.T, strict=True):
            own = effect.at(level)
            mean, variance = mean + own.mean, variance + own.variance
        return Moments(mean, variance)

    def weights_variance(self, features: Tensor) -> Tensor:
        """[rows]: the variance of φ · w. It is small, except beyond the context's range."""
        return whitened(features, self.inverse_factor).square_().sum(1)
