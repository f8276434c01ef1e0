"""What the network is told of each label and each cell. All of it comes from the context, and none depends on units."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from pfnbench.models.scaling import Scaler, soft_clip

# Sines and cosines of a rank or a z-score let one linear map resolve fine detail.
TARGET_FREQUENCIES, RANK_FREQUENCIES, Z_FREQUENCIES = (2, 4, 8), (1, 2, 4, 8, 16), (1.5, 4)
NUMBER_CHANNELS = 3
WINDOWS = 3
BASIS_FUNCTIONS = 4 + WINDOWS
# Window means are shrunk towards the overall mean, as if so many average rows had joined the window.
PRIOR_ROWS = 3


def normal_score(rank: Tensor) -> Tensor:
    return torch.special.ndtri(rank.clamp(0.002, 0.998))


def waves(values: Tensor, frequencies: tuple[float, ...]) -> list[Tensor]:
    angles = [values * frequency for frequency in frequencies]
    return [wave(angle) for angle in angles for wave in (torch.sin, torch.cos)]


def tie_bounds(ordered: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    """Where each value's equals start and stop in `ordered`."""
    return torch.searchsorted(ordered, values), torch.searchsorted(ordered, values, right=True)


def channel_count(max_classes: int) -> int:
    return NUMBER_CHANNELS + max_classes


@dataclass(frozen=True)
class Targets:
    """The context's y, in one form for both kinds of task. Tensors are [tables, rows, ...].

    `channels` are what gets averaged: a number's z-score, its normal score and that score's size, then a class's
    one-hot code. The other kind's are zero. `centred` are the same, standardised. `labels` add detail for a row token.
    """

    channels: Tensor
    centred: Tensor
    scaler: Scaler  # from `channels` to `centred`
    labels: Tensor

    @staticmethod
    def label_width(max_classes: int) -> int:
        return channel_count(max_classes) + 2 * len(TARGET_FREQUENCIES) + 1

    @classmethod
    def of(cls, y: Tensor, classes: Tensor, max_classes: int) -> "Targets":
        """y [tables, rows] holds class indices, or standardised numbers where `classes` [tables] is 0."""
        is_number = (classes == 0)[:, None, None]
        one_hot = (y[..., None] == torch.arange(max_classes, device=y.device)) & ~is_number
        first, last = tie_bounds(y.sort().values.contiguous(), y.contiguous())
        rank = (first + last).to(y.dtype) / (2 * y.shape[1])
        numbers = torch.stack([soft_clip(y, 10.0), normal_score(rank), normal_score(rank).abs()], -1)
        channels = torch.cat([numbers * is_number, one_hot], -1)
        variance, mean = torch.var_mean(channels, 1, correction=0, keepdim=True)
        # The constant keeps a very rare class from dwarfing the others.
        scaler = Scaler(mean, (variance + 0.02).sqrt())
        detail = torch.stack(waves(rank * math.pi, TARGET_FREQUENCIES), -1) * is_number
        labels = torch.cat([channels, detail, torch.ones_like(y)[..., None]], -1)
        return cls(channels, scaler(channels).to(y.dtype), scaler, labels)


class CellFacts(NamedTuple):
    """What x alone says of each cell, scaled to a size of about one. Each is [tables, columns, rows]."""

    clipped_z: Tensor
    far_z: Tensor
    normal_score: Tensor
    rank: Tensor
    is_missing: Tensor
    is_category: Tensor
    log_ties: Tensor
    share_tied: Tensor


X_FEATURES = len(CellFacts._fields) + 2 * len(RANK_FREQUENCIES) + 2 * len(Z_FREQUENCIES)


@dataclass(frozen=True)
class Columns:
    """The context's columns in sorted order, with running sums of the targets, from which any row can be described.

    x is [tables, columns, rows] here, with NaN for a gap.
    """

    ordered: Tensor  # gaps come last, as infinity
    present: Tensor  # [tables, columns, 1]
    categorical: Tensor  # [tables, columns, 1]
    scaler: Scaler
    varies: Tensor  # [tables, columns, 1]
    sums: Tensor  # [tables, columns, rows + 1, channels]

    @classmethod
    def fit(cls, x: Tensor, categorical: Tensor, targets: Tensor) -> "Columns":
        """`targets` is [tables, rows, channels]."""
        ordered, order = x.masked_fill(x.isnan(), math.inf).sort()
        present = (ordered < math.inf).sum(-1, keepdim=True)
        varies = ordered[..., :1] < ordered.gather(-1, (present - 1).clamp(min=0))
        sums = functional.pad(_rows_at(targets, order.flatten(1)).unflatten(1, order.shape[1:]), (0, 0, 1, 0)).cumsum(2)
        return cls(ordered.contiguous(), present, categorical[..., None], Scaler.robust(x.mT), varies, sums)

    def describe(self, x: Tensor, own_targets: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The features that x alone gives, [tables, columns, rows, X_FEATURES], and the target means of each window.

        The leading rows of x, as many as `own_targets` [tables, rows, channels] has, are the context's own. They are
        left out of their own windows, so that they look like queries.
        """
        missing, dtype, known = x.isnan(), own_targets.dtype, self.ordered.shape[-1]
        first, last = tie_bounds(self.ordered, x.masked_fill(missing, math.inf).contiguous())
        in_context = (torch.arange(x.shape[-1], device=x.device) < own_targets.shape[1]).to(dtype)
        ties = (last - first) - in_context
        rank = ((first + last).to(dtype) / (2 * self.present.clamp(min=1))).masked_fill(missing, 0.5)
        z = (self.scaler(x.mT).mT.nan_to_num().clamp(-1e6, 1e6) * self.varies).to(dtype).contiguous()
        facts = CellFacts(
            clipped_z=soft_clip(z, 5.0),
            far_z=(z.abs().log1p() * z.sign()).clamp(-12, 12) / 3,
            normal_score=normal_score(rank),
            rank=(rank - 0.5) * 12**0.5,
            is_missing=missing.to(dtype),
            is_category=(self.categorical & ~missing).to(dtype),
            log_ties=ties.log1p() / 3,
            share_tied=2 * ties / known,
        )
        detail = waves(rank * math.pi, RANK_FREQUENCIES) + waves(facts.clipped_z, Z_FREQUENCIES)
        features = torch.stack([*facts, *(0.5 * wave for wave in detail)]).movedim(0, -1)

        own = functional.pad(own_targets, (0, 0, 0, x.shape[-1] - own_targets.shape[1]))[:, None]
        means = []
        for start, stop in self._windows(first, last, missing | self.categorical):
            total = _rows_at(self.sums, stop).sub_(_rows_at(self.sums, start)).sub_(own)
            means.append(total.div_(((stop - start) - in_context + PRIOR_ROWS)[..., None]))
        return features, means

    def _windows(self, first: Tensor, last: Tensor, unordered: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Ranges of the sorted context: a cell's equals, then also the rows near it in rank, for two reaches.

        A window never cuts through equal values, whose order is arbitrary.
        """
        known, windows = self.ordered.shape[-1], [(first, last)]
        tie_starts, tie_stops = tie_bounds(self.ordered, self.ordered)
        tie_starts, tie_stops = torch.cat([tie_starts, self.present], -1), functional.pad(tie_stops, (1, 0))
        for reach in (1 + round(0.7 * known**0.5), 2 + known // 7):
            start = tie_stops.gather(-1, (first - reach).clamp(min=0))
            stop = tie_starts.gather(-1, (last + reach).clamp(max=known))
            windows.append((first.where(unordered, start), last.where(unordered, stop)))
        return windows


def _rows_at(table: Tensor, places: Tensor) -> Tensor:
    """Rows `places` [..., picks] of `table` [..., rows, channels]. Copying whole rows is much faster than `gather`."""
    offsets = torch.arange(places.shape[:-1].numel(), device=places.device).view(*places.shape[:-1], 1)
    picked = table.flatten(0, -2).index_select(0, (places + offsets * table.shape[-2]).flatten())
    return picked.view(*places.shape, table.shape[-1])


def additive_basis(features: Tensor, means: list[Tensor]) -> Tensor:
    """[tables, columns, BASIS_FUNCTIONS, rows]: a column's term in the ridge layer is a weighted sum of these.

    They are a number on three scales, whether the cell is a gap, and each window's mean of y or of the first class.
    """
    facts = CellFacts(*features.unbind(-1)[: len(CellFacts._fields)])
    numbers = [scale * (1 - facts.is_category) for scale in (facts.clipped_z, facts.far_z, facts.normal_score)]
    leading = [window[..., : NUMBER_CHANNELS + 1 : NUMBER_CHANNELS].sum(-1) for window in means]
    return torch.stack([*numbers, facts.is_missing, *leading], 2)


def predictiveness(means: list[Tensor], targets: Tensor) -> Tensor:
    """[tables, columns, WINDOWS]: how well each window's means correlate with the context's own targets."""
    flat, scores = targets.flatten(1)[..., None], []
    for window in means:
        predicted = window[:, :, : targets.shape[1]].flatten(2)
        norms = torch.linalg.vector_norm(predicted, dim=-1) * torch.linalg.vector_norm(flat, dim=1)
        scores.append((predicted @ flat)[..., 0] / (norms + 0.03))
    return (8 * torch.stack(scores, -1)).asinh()
