"""Each output's blend of the kernel with ridge regression, and its uncertainty, from their held-out errors.

Those errors flatter the kernel, whose metric was fitted to the same rows. The rows that the rounds never read
show by how much, and the network learns how far to believe so few of them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor, nn

from pfnbench.models.base import mlp
from pfnbench.models.distributions import Density
from pfnbench.models.kernel.features import stack, width_of
from pfnbench.models.steered.evidence import Sizes, log_rank, sizes_of
from pfnbench.models.steered.kernel import Posterior

# The predictive variance is a mixture of these powers of the kernel's own.
POWERS = (0.0, 0.5, 1.0, 1.5)
BUCKETS = 16
# A standardised output is never known better than this variance, which is about the rounding of the solve.
LEAST_VARIANCE = 1e-20
# A metric can fit a handful of rows by chance. So part of ridge's error is held against it, which falls by a factor of
# e with every so many rows.
CHANCE_ROWS = 4
# Two guards apply only in prediction, so that the network cannot learn to lean on them. The kernel must lead ridge by
# up to so many nats, a hurdle that fades over so many rows. And so many unseen rows get half a say in the variance.
HURDLE_NATS, HURDLE_ROWS, HALF_SAY_ROWS = 16, 30, 10


class OutputFeatures(NamedTuple):
    kernel_error: Tensor
    gain_over_ridge: Tensor
    gain_beside_other_outputs: Tensor
    agreement: Tensor
    weighted_error: Tensor  # over the plain one, when rows are weighted by their precision
    error_over_expected: Tensor
    tails: Tensor
    far_tails: Tensor
    error_follows_variance: Tensor
    variance_spread: Tensor
    noise_share: Tensor
    error_rank: Tensor
    metric_rank: Tensor
    reach: Tensor
    rounds: Tensor
    unseen_rows: Tensor
    optimism: Tensor  # of the kernel's errors, over all outputs
    own_optimism: Tensor
    optimism_of_squares: Tensor
    optimism_of_ridge: Tensor  # which has none, so this measures the luck of the draw


@dataclass(frozen=True)
class Calibration:
    kernel_share: Tensor  # [outputs]; ridge has the rest
    typical_variance: Tensor
    variance_weights: Tensor  # [POWERS, outputs]
    logits: Tensor  # [outputs, BUCKETS], the same on both sides of the mean

    def scale(self, variance: Tensor) -> Tensor:
        """[queries, outputs], from the kernel's variance [queries]."""
        return (_powers(variance / self.typical_variance) @ self.variance_weights).sqrt()


def _powers(relative: Tensor) -> Tensor:
    return relative[:, None] ** relative.new_tensor(POWERS)


def _mean_square(errors: Tensor) -> Tensor:
    return errors.square().mean(0) + LEAST_VARIANCE


def _optimism(sizes: Tensor, seen: int) -> Tensor:
    """The log of how much larger errors [rows, ...] are after the first `seen`. Two usual rows steady it."""
    usual = sizes[:seen].mean(0) + 1e-9
    return ((sizes[seen:].sum(0) / usual + 2) / (len(sizes) - seen + 2)).log()


def _beats_chance(gain: Tensor, rows: int) -> Tensor:
    """From 0 to 1. `gain` is the log of ridge's mean squared error over the kernel's."""
    return (rows / 2 * gain - HURDLE_NATS * math.exp(-rows / HURDLE_ROWS) + 2).sigmoid()


def _widened(size: Tensor, unseen_errors: Tensor) -> Tensor:
    """A variance, raised towards that of the only errors that are free of optimism."""
    say = len(unseen_errors) / (len(unseen_errors) + HALF_SAY_ROWS)
    return size + say * (_mean_square(unseen_errors) - size).relu()


class Head(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.from_summary = nn.Linear(width, width // 4)
        self.network = nn.Sequential(
            mlp(width_of(OutputFeatures, Sizes) + width // 4, width, width),
            nn.SiLU(),
            mlp(width, width, 4 + len(POWERS) + BUCKETS // 2, 0.05),
        )

    def forward(
        self,
        posterior: Posterior,
        y: Tensor,
        ridge_errors: Tensor,
        varying: Tensor,
        seen: int,
        summary: Tensor,
        rounds: int,
    ) -> Calibration:
        """`varying` marks the outputs that are not constant, and the rounds read the first `seen` rows."""
        variance, values, kernel = posterior.held_out_variance, posterior.values.detach(), posterior.kernel
        errors, typical = posterior.held_out_errors, variance.log().mean().exp()
        kernel_error, ridge_error = _mean_square(errors), _mean_square(ridge_errors)
        overlap = (errors * ridge_errors).mean(0)
        with torch.no_grad():
            relative, gain = variance / typical, (ridge_error / kernel_error).log()
            weighted = errors / relative[:, None].sqrt()
            weighted_error = _mean_square(weighted)
            standard = weighted / weighted_error.sqrt()
            optimism = _optimism(standard[:, varying].abs().mean(1), seen)
            features = OutputFeatures(
                kernel_error=kernel_error.log() / 10,
                gain_over_ridge=gain.mul(3).asinh() / 2,
                gain_beside_other_outputs=(gain - gain[varying].mean()).asinh(),
                agreement=overlap / (kernel_error * ridge_error).sqrt(),
                weighted_error=(weighted_error / kernel_error).log().asinh(),
                error_over_expected=(weighted_error / (typical * (values * y).mean(0).abs() + 1e-30)).log().asinh(),
                tails=5 * (0.8 - standard.abs().mean(0)),
                far_tails=standard.square().square().mean(0).log1p() - 1.5,
                error_follows_variance=(3 * relative.log() @ standard.abs() / len(y)).asinh(),
                variance_spread=relative.log().square().mean().add(1e-3).log() / 3,
                noise_share=(kernel.noise / typical).log().asinh() / 2,
                error_rank=log_rank(standard.T @ standard) / 2,
                metric_rank=log_rank(kernel.root.T @ kernel.root) / 2,
                reach=kernel.scales.reach,
                rounds=y.new_tensor(rounds).clamp(max=8).log1p(),
                unseen_rows=y.new_tensor(len(y) - seen).clamp(max=120).log1p() / 2 - 1,
                optimism=optimism.mul(3).asinh(),
                own_optimism=_optimism(standard.abs(), seen).mul(3).asinh(),
                optimism_of_squares=_optimism(standard[:, varying].square().mean(1), seen).asinh(),
                optimism_of_ridge=3 * _optimism((ridge_errors / ridge_error.sqrt())[:, varying].abs().mean(1), seen),
            )
        table = torch.cat([sizes_of(posterior.x, y[:, varying]).to(summary), self.from_summary(summary)])
        outputs = self.network(torch.cat([stack(features).to(summary), table.expand(y.shape[1], -1)], 1)).double()
        corrections, power_logits, half = outputs.split([4, len(POWERS), BUCKETS // 2], 1)
        belief, doubt, inflation, suspicion = corrections.T
        by_chance = ridge_error * (2 * suspicion - len(y) / CHANCE_ROWS).clamp(max=3).exp()
        flattery = 2 * optimism * (2 * belief + 1).sigmoid()

        # The least-squares blend of two predictors, once the kernel's error has been enlarged by the doubt.
        added = (3 * doubt - 3).clamp(max=30).exp() + flattery.expm1().relu()
        disagreement = _mean_square(errors - ridge_errors) + added * kernel_error + by_chance
        share = ((ridge_error - overlap) / disagreement).clamp(0, 1)
        if not self.training:
            share = share * _beats_chance(gain, len(y))
        if seen < len(y):
            # With many inputs and few rows, only the unseen rows can tell that the rounds have fitted noise.
            gap, unseen = (ridge_errors - errors)[seen:], ridge_errors[seen:]
            share = share.minimum(((unseen * gap).mean(0) / _mean_square(gap)).clamp(min=0))
        blended = torch.lerp(ridge_errors, errors, share.detach())
        mixture = (2 * power_logits + outputs.new_tensor([-1, 0, 1, -2])).softmax(1).T
        evened = blended / (_powers(relative) @ mixture).sqrt()
        size = _mean_square(evened) * (2 * inflation + flattery).clamp(-9, 20).exp() + by_chance
        if seen < len(y) and not self.training:
            size = _widened(size, evened[seen:])
        return Calibration(share, typical, mixture * size, torch.cat([half, half.flip(1)], 1))


@dataclass(frozen=True)
class KnownMean(Density):
    """A density that is built only if more than its mean is asked for, as its spread costs more than the mean."""

    location: Tensor
    build: Callable[[], Density]

    @cached_property
    def whole(self) -> Density:
        return self.build()

    @property
    def mean(self) -> Tensor:
        return self.location

    @property
    def std(self) -> Tensor:
        return self.whole.std

    def log_prob(self, y: Tensor) -> Tensor:
        return self.whole.log_prob(y)

    def quantile(self, level: float | Tensor) -> Tensor:
        return self.whole.quantile(level)
