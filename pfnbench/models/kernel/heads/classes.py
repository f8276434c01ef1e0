"""The head for classes. Its networks are shared across classes, so it takes any number of them."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from pfnbench.models.distributions import Classes
from pfnbench.models.kernel.features import stack, width_of
from pfnbench.models.kernel.gram import Moments
from pfnbench.models.kernel.heads.shared import Head, Neighbours, TrackRecord, relative_variance
from pfnbench.models.kernel.targets import ClassTargets, class_logits


class RowFeatures(NamedTuple):
    """For each context row and class."""

    is_label: Tensor
    score: Tensor
    label_score: Tensor
    margin: Tensor  # of the row's label over the best other class
    variance: Tensor
    log_loss: Tensor  # of the whole table
    log_share: Tensor
    label_log_share: Tensor


class QueryFeatures(NamedTuple):
    """For each query and class. The factors in `ClassHead.forward` bring each to about ±2."""

    probability: Tensor
    score: Tensor
    logit: Tensor
    temperature_step: Tensor
    bias_step: Tensor
    log_share: Tensor
    relative_brier: Tensor  # the class's Brier score over that of its share
    variance: Tensor
    log_brier: Tensor
    alike_concentration: Tensor
    nearest_concentration: Tensor
    near_votes: Tensor
    nearest_votes: Tensor
    alike_residual: Tensor
    roughly_alike_residual: Tensor
    near_residual: Tensor
    nearest_residual: Tensor
    near_brier: Tensor
    nearest_brier: Tensor
    optimism: Tensor


def _log_count_ratio(observed: Tensor, expected: Tensor) -> Tensor:
    """The log of each class's count over its expected count, less its standard error. It is zero on most tables, but a
    class of a few rows in thousands is far rarer than any that training saw."""
    ratio = ((observed + 1) / (expected + 1)).log()
    return ratio.sign() * (ratio.abs() - (observed + 1).rsqrt()).relu()


@dataclass(frozen=True)
class ClassCalibration:
    """What a track record says, whatever the query."""

    record: TrackRecord
    shares: Tensor  # [classes]
    bias: Tensor  # [classes], added to every logit
    known: Tensor  # [rows, classes]: the record's probabilities
    values: Tensor  # [rows, 3 × classes]: its labels, residuals and squared residuals
    brier: Tensor  # [classes]
    # Newton steps for a temperature and for each class's bias say whether the held-out predictions are calibrated.
    temperature_step: Tensor
    bias_step: Tensor


class ClassHead(Head):
    def __init__(self, width: int) -> None:
        super().__init__(width, width_of(RowFeatures), width_of(QueryFeatures), outputs=3)

    def reweight(
        self, targets: ClassTargets, held_out: Moments, table_state: Tensor, strength: float
    ) -> tuple[Tensor, Tensor]:
        """Corrections to expectation propagation's readings: new targets, and a noise factor for each row."""
        score, label, log_share = held_out.score.asinh(), targets.one_hot, targets.shares.log() / 3
        label_score = (score * label).sum(1, keepdim=True)
        features = RowFeatures(
            is_label=label * 2 - 1,
            score=score,
            label_score=label_score,
            margin=(label_score - (score - 1e3 * label).amax(1, keepdim=True).clamp(min=-5)) / 2,
            variance=relative_variance(held_out, held_out)[:, None],
            log_loss=targets.errors(held_out).mean().add(1e-4).log() / 3,
            log_share=log_share,
            label_log_share=label @ log_share[:, None],
        )
        shift, log_noise = self._read_rows(features, table_state, strength)
        columns = targets.columns + shift * held_out.variance.sqrt()[:, None]
        return columns, (4 * torch.tanh((log_noise * label).sum(1) / 2)).exp()

    def calibrate(self, targets: ClassTargets, record: TrackRecord) -> ClassCalibration:
        label, logits = targets.one_hot[record.rows], class_logits(record.moments)
        bias = _log_count_ratio(record.sum(label), record.sum(logits.exp()))
        logits = (logits + bias).log_softmax(1)
        known = logits.exp()
        residual, centred = label - known, logits - (known * logits).sum(1, keepdim=True)
        temperature_step = record.sum(label * centred).sum() / (record.sum(known * centred.square()).sum() + 5)
        return ClassCalibration(
            record=record,
            shares=targets.shares,
            bias=bias,
            known=known,
            values=torch.cat([label, residual * 4, residual.square()], 1),
            brier=record.mean(residual.square()),
            temperature_step=(3 * temperature_step).asinh(),
            bias_step=record.sum(residual) / (record.sum(known * (1 - known)) + 2),
        )

    def forward(self, calibration: ClassCalibration, query: Moments, distance: Tensor, table_state: Tensor) -> Classes:
        record, shares, brier = calibration.record, calibration.shares, calibration.brier
        logits = (class_logits(query) + calibration.bias).log_softmax(1)
        probability, temperature_step = logits.exp(), calibration.temperature_step
        attended = self._attend(probability, calibration.known, distance, record.shares, calibration.values)
        votes, residuals, briers = (Neighbours(*read) for read in attended.values.chunk(3, -1))
        features = QueryFeatures(
            probability=probability * 2,
            score=query.score.clamp(-8, 8) / 2,
            logit=logits / 3,
            temperature_step=temperature_step,
            bias_step=calibration.bias_step.asinh(),
            log_share=shares.log() / 2,
            relative_brier=(brier / (shares * (1 - shares)) + 1e-2).log() / 2,
            variance=relative_variance(query, record.moments)[:, None],
            log_brier=(brier.sum() + 1e-4).log() / 3,
            alike_concentration=attended.alike_concentration.log() / 3,
            nearest_concentration=attended.nearest_concentration,
            near_votes=(votes.near + 0.01).log() / 2,
            nearest_votes=(votes.nearest + 0.01).log() / 2,
            alike_residual=residuals.alike,
            roughly_alike_residual=residuals.roughly_alike,
            near_residual=residuals.near,
            nearest_residual=residuals.nearest,
            near_brier=(briers.near + 0.003).log() / 3,
            nearest_brier=(briers.nearest + 0.003).log() / 3,
            optimism=(3 * record.optimism).asinh(),
        )
        shift, log_gain, trust = self.query(self._with_table(stack(features), table_state)).unbind(-1)
        log_gain = (log_gain + torch.sigmoid(2 * trust) * temperature_step / 3).mean(1, keepdim=True)
        return Classes(logits * log_gain.clamp(max=2).exp() + 2 * shift)
