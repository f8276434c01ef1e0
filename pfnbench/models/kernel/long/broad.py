"""The broad part of a long table's function, as a linear mixed model of every row:

    y = φ · w + Σ_columns u[level] + noise,    w ~ N(0, I),    u[level] ~ N(0, the column's variance).

It is solved by backfitting, and each column's variance follows MacKay's fixed point along the way.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from pfnbench.models.kernel.algebra import factorise, solve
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
    """What the rows say of one column's levels. A level's mean is its information over its whole precision."""

    information: Tensor  # [levels, targets]: the sum of its rows' residuals times their precisions
    precision: Tensor  # [levels]: the sum of its rows' precisions
    prior_variance: Tensor
    local_variance: Tensor  # the part of that which the neighbourhoods' kernel has too, and must not count twice

    @classmethod
    def unknown(cls, levels: int, local_variance: Tensor) -> "Effects":
        zeros = local_variance.new_zeros(levels)
        return cls(zeros[:, None], zeros, local_variance + STARTING_VARIANCE, local_variance)

    def at(self, level: Tensor, own_information: Tensor | float = 0, own_precision: Tensor | float = 0) -> Moments:
        """For each row, less what the row itself told."""
        others = (self.precision[level] - own_precision).relu()
        variance = (level != NO_LEVEL) / (1 / self.prior_variance + others)
        mean = (self.information[level] - own_information) * variance[:, None]
        return Moments(mean, variance * (1 - self.local_variance / self.prior_variance).relu())

    def refitted(self, level: Tensor, residual: Tensor, precision: Tensor) -> "Effects":
        """`residual` [rows, targets] is what all other terms leave."""
        information = residual.new_zeros(len(self.precision), residual.shape[1])
        information.index_add_(0, level, residual * precision[:, None])
        total = torch.zeros_like(self.precision).index_add_(0, level, precision)
        refitted = replace(self, information=information, precision=total)
        means = refitted.at(torch.arange(len(total), device=level.device)).mean
        # The kernel's variances are relative, so the effects' variance is measured in the unit of the residuals'.
        unit = (residual * (residual - means[level])).sum(1) @ precision / precision.count_nonzero()
        determined = (total / (1 / self.prior_variance + total))[NO_LEVEL + 1 :].sum()
        variance = means.square().sum() / (determined * unit + 1e-12)
        return replace(refitted, prior_variance=variance.clamp(LEAST_VARIANCE, HIGHEST_VARIANCE))


@dataclass(frozen=True)
class BroadFit:
    """`context` has the fit at the rows that it was given, each without its own say in its levels' effects, and the
    variance of those effects."""

    weights: Tensor  # [landmarks, targets]
    factor: Tensor  # of the weights' precision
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
                partial = residual + effects[column].at(level).mean
                effects[column] = effects[column].refitted(level, partial, precision)
                residual = partial - effects[column].at(level).mean

        mean, variance = features @ weights, torch.zeros_like(precision)
        for effect, level in zip(effects, levels.T, strict=True):
            others = effect.at(level, (residual + effect.at(level).mean) * precision[:, None], precision)
            mean, variance = mean + others.mean, variance + others.variance
        return cls(weights, factor.to(y), effects, Moments(mean, variance))

    def at(self, features: Tensor, levels: Tensor) -> Moments:
        """For new rows. The variance is that of their levels' effects."""
        mean, variance = features @ self.weights, features.new_zeros(len(features))
        for effect, level in zip(self.effects, levels.T, strict=True):
            own = effect.at(level)
            mean, variance = mean + own.mean, variance + own.variance
        return Moments(mean, variance)

    def weights_variance(self, features: Tensor) -> Tensor:
        """[rows]: the variance of φ · w. It is small, except beyond the context's range."""
        return torch.linalg.solve_triangular(self.factor, features.T, upper=False).square().sum(0)
