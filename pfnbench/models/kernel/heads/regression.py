"""The head for numbers: a mixture of three normals in warped y, whose mean is set apart from its shape.

The likelihood alone would let the mean sink towards the median of a skewed target. So the mean is the warped fit's
expectation, freed of its bias on the held-out rows, plus a learned blend of corrections that average to about zero.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from pfnbench.models.distributions import NormalMixture
from pfnbench.models.kernel.features import stack, width_of
from pfnbench.models.kernel.gram import Moments
from pfnbench.models.kernel.heads.shared import Head, Neighbours, TrackRecord, relative_variance
from pfnbench.models.kernel.targets import RegressionTargets
from pfnbench.models.kernel.warp import Warp, with_mean
from pfnbench.models.scaling import soft_clip

# The mixture before any learning: a narrow, a usual and a rare wide component.
STARTING_LOGITS, STARTING_LOG_STDS = (0.0, 0.5, -1.5), (-0.7, -0.1, 0.7)
COMPONENTS = len(STARTING_LOGITS)
STARTING_PLAIN_SHARE = 0.3


class RowFeatures(NamedTuple):
    surprise: Tensor
    surprise_size: Tensor
    prediction: Tensor
    variance: Tensor
    log_typical_error: Tensor


class Corrections(NamedTuple):
    """Other estimates of a query's mean, each less the warped fit's."""

    plain_fit: Tensor
    within_range: Tensor
    alike_residual: Tensor
    roughly_alike_residual: Tensor
    near_residual: Tensor
    near_targets: Tensor
    nearest_targets: Tensor
    context_mean: Tensor


class QueryFeatures(NamedTuple):
    """Beside these, the network sees the `Corrections`, and the size and sign of the `Neighbours`' surprises."""

    prediction: Tensor
    variance: Tensor
    log_error: Tensor
    plain_fit_error: Tensor  # relative to the warped fit's
    relative_scale: Tensor
    log_slope: Tensor
    surprise_skew: Tensor
    median_surprise: Tensor
    above_lowest: Tensor
    below_highest: Tensor
    alike_concentration: Tensor
    optimism: Tensor
    error_over_misfit: Tensor
    skew_of_warp: Tensor  # how far the mean lies from the median


def _shrunk_mean(residual: Tensor, record: TrackRecord) -> Tensor:
    """The mean residual m, shrunk to m · m² / (m² + s²), which leaves at most half its standard error s."""
    bias = record.mean(residual)
    return bias**3 / (bias.square() + record.shares.square() @ residual.square() + 1e-20)


@dataclass(frozen=True)
class RegressionCalibration:
    """What a track record says, whatever the query. A surprise is a warped residual over its standard deviation."""

    record: TrackRecord
    warp: Warp
    lowest: Tensor
    highest: Tensor
    unit: Tensor  # of the kernel's variances, which are relative
    bias: Tensor  # of the warped fit's mean, in scales
    plain_bias: Tensor
    error: Tensor  # the mean squared error in y
    plain_error: Tensor
    mean: Tensor
    surprise_skew: Tensor
    median_surprise: Tensor
    values: Tensor  # [rows, 4]: residuals, targets, and the surprises' sizes and signs


class RegressionHead(Head):
    def __init__(self, width: int) -> None:
        query_inputs = width_of(Corrections, Neighbours, Neighbours, QueryFeatures)
        super().__init__(width, width_of(RowFeatures), query_inputs, outputs=3 * COMPONENTS + width_of(Corrections))

    def reweight(
        self, targets: RegressionTargets, held_out: Moments, table_state: Tensor, strength: float
    ) -> tuple[Tensor, Tensor]:
        """Columns (warped y, plain y) and a noise factor for each row, which tames outliers."""
        residual = (targets.columns - held_out.mean)[:, 0]
        typical = residual.abs().mean() + 1e-4
        surprise = residual / held_out.variance.sqrt()
        surprise = (surprise / (surprise.abs().mean() + 1e-6)).asinh()
        features = RowFeatures(
            surprise=surprise,
            surprise_size=surprise.abs(),
            prediction=held_out.mean[:, 0].asinh(),
            variance=relative_variance(held_out, held_out),
            log_typical_error=typical.log() / 2,
        )
        shift, log_noise = self._read_rows(features, table_state, strength)
        return stack([targets.columns[:, 0] + shift * typical, targets.y]), (4 * torch.tanh(log_noise)).exp()

    def calibrate(self, targets: RegressionTargets, record: TrackRecord) -> RegressionCalibration:
        y, warped_y, warp = targets.y[record.rows], targets.columns[record.rows, 0], targets.warp
        (fit, plain_fit), variance = record.moments.mean.T, record.moments.variance
        unit = record.mean((warped_y - fit).square() / variance) + 1e-8
        std = (unit * variance).sqrt() + 1e-5
        centre = warp.expected(fit, std)
        scale = warp.slope(warp(centre)) * std
        bias = _shrunk_mean(y - centre, record) / record.mean(scale)
        residual, surprise = y - (centre + bias * scale), (warped_y - fit) / std
        return RegressionCalibration(
            record=record,
            warp=warp,
            lowest=targets.y.min(),
            highest=targets.y.max(),
            unit=unit,
            bias=bias,
            plain_bias=_shrunk_mean(y - plain_fit, record),
            error=record.mean(residual.square()) + 1e-8,
            plain_error=record.mean((y - plain_fit).square()) + 1e-8,
            mean=record.mean(y),
            surprise_skew=record.mean(surprise.clamp(-8, 8).pow(3)),
            median_surprise=surprise.abs().median(),
            values=stack([residual, y, surprise.abs().clamp(max=10), surprise.clamp(-2, 2)]),
        )

    def forward(
        self, calibration: RegressionCalibration, query: Moments, distance: Tensor, table_state: Tensor
    ) -> NormalMixture:
        """A mixture in warped y."""
        record, warp, unit, error = calibration.record, calibration.warp, calibration.unit, calibration.error
        held_out, lowest, highest = record.moments, calibration.lowest, calibration.highest
        fit, plain_fit = query.mean.T

        # The held-out errors say little of a query that lies farther from the context than its rows do from each
        # other. There the likelihood's scale takes over from their unit.
        novelty = (1 - record.mean(held_out.variance) / query.variance).relu()
        std = ((unit + novelty * (record.misfit - unit).relu()) * query.variance).sqrt() + 1e-5
        centre = warp.expected(fit, std)
        slope, std = warp.slope(warp(centre)), std * (record.optimism / 2).exp()
        scale = slope * std
        centre = centre + calibration.bias * scale

        attended = self._attend(fit[:, None], held_out.mean[:, :1], distance, record.shares, calibration.values)
        residuals, targets_read, sizes, signs = (Neighbours(*read) for read in attended.values.unbind(-1))
        corrections = Corrections(
            plain_fit=plain_fit + calibration.plain_bias - centre,
            within_range=centre.clamp(lowest, highest) - centre,
            alike_residual=residuals.alike,
            roughly_alike_residual=residuals.roughly_alike,
            near_residual=residuals.near,
            near_targets=targets_read.near - centre,
            nearest_targets=targets_read.nearest - centre,
            context_mean=calibration.mean - centre,
        )
        features = QueryFeatures(
            prediction=fit.asinh(),
            variance=relative_variance(query, held_out),
            log_error=error.log() / 4,
            plain_fit_error=(5 * (calibration.plain_error / error).log()).asinh(),
            relative_scale=(scale.square() / error).log() / 3,
            log_slope=slope.log() / 2,
            surprise_skew=calibration.surprise_skew.asinh(),
            median_surprise=(calibration.median_surprise + 0.02).log(),
            above_lowest=((centre - lowest) / scale).asinh() / 3,
            below_highest=((highest - centre) / scale).asinh() / 3,
            alike_concentration=attended.alike_concentration[:, 0].log() / 3,
            optimism=(3 * record.optimism).asinh(),
            error_over_misfit=(unit / record.misfit).log().asinh(),
            skew_of_warp=(3 * (warp(centre) - fit) / std).asinh(),
        )
        in_scales = stack(corrections) / scale[:, None]
        inputs = torch.cat([in_scales.asinh(), (stack(sizes) + 0.05).log(), stack(signs), stack(features)], 1)
        outputs = self.query(self._with_table(inputs, table_state))
        logits, offsets, log_stds, blend = outputs.split([*[COMPONENTS] * 3, len(corrections)], 1)

        # Within a few standard deviations: where the fit is nearly exact, a trace of a crude estimate would ruin it.
        bounded = soft_clip(in_scales, 5.0)
        mean = centre + scale * ((bounded * blend.tanh()).sum(1) + STARTING_PLAIN_SHARE * bounded[:, 0])
        mean = mean.clamp(centre.minimum(lowest), centre.maximum(highest))
        mixture = NormalMixture(
            logits=2 * logits + logits.new_tensor(STARTING_LOGITS),
            means=(fit + warp(mean) - warp(centre))[:, None] + std[:, None] * offsets,
            stds=std[:, None] * (2 * log_stds + log_stds.new_tensor(STARTING_LOG_STDS)).clamp(-4, 5).exp(),
        )
        return with_mean(mixture, warp, mean)
