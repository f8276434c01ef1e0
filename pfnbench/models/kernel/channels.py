"""Step 1: each column of one table becomes a few channels, from context statistics alone."""

from dataclasses import dataclass
from enum import IntEnum

import torch
from torch import Tensor

from pfnbench.models.kernel.fences import error_fences, without_errors
from pfnbench.models.scaling import Scaler, soft_clip

MAX_STEPS = 28
MAX_STEP_CHANNELS = 1000
MAX_LEVEL_CHANNELS = 1500


class Kind(IntEnum):
    STEERED = 0  # the columns mixed along the directions in which the current fit varies
    WHITENED = 1  # the column with its correlations to the others taken out
    ROBUST = 2  # a clipped z-score that ignores outliers
    LINEAR = 3  # a plain z-score, which lets trends extrapolate
    RANK = 4  # a rank-Gaussian
    STEP = 5  # a ramp between two quantiles; squared distance over steps acts like L1, as trees do
    LEVEL = 6  # one category, matched exactly
    MISSING = 7


def matrix_power(symmetric: Tensor, power: float, ridge: float = 0.0) -> Tensor:
    values, vectors = torch.linalg.eigh(symmetric.double())
    return ((vectors * (values.clamp(min=0) + ridge).pow(power)) @ vectors.T).to(symmetric.dtype)


def quantile_knots(z: Tensor, steps: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each column's knots [columns, steps + 1], their mid-ranks, and its number of distinct values.

    Knots follow both the rows and the distinct values, so a column that is mostly zero still resolves the rest.
    """
    ordered = z.T.nan_to_num(torch.inf).sort().values.contiguous()
    present = ordered.isfinite().sum(1, keepdim=True)
    distinct = torch.nn.functional.pad((ordered.diff() > 0).cumsum(1), (1, 0))
    changes = distinct.gather(1, present - 1)
    position = (torch.arange(len(z), device=z.device) / (present - 1) + distinct / changes).to(z.dtype) / 2
    even = torch.linspace(0, 1, steps + 1).to(z)
    levels = torch.lerp(even, (1 - torch.cos(torch.pi * even)) / 2, 0.5).expand(len(ordered), -1)
    knots = ordered.gather(1, torch.searchsorted(position, levels - 1e-6).minimum(present - 1))
    ranks = (torch.searchsorted(ordered, knots) + torch.searchsorted(ordered, knots, right=True)) / (2 * present)
    return knots, ranks.to(z.dtype), changes[:, 0] + 1


def frequent_levels(x: Tensor, nominal: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Column, code and count of the commonest categories. One that occurs once has nothing to match."""
    found = [x.new_zeros(3, 0)]
    for column in nominal.nonzero()[:, 0].tolist():
        codes, counts = x[:, column][~x[:, column].isnan()].unique(return_counts=True)
        found.append(torch.stack([torch.full_like(codes, column), codes, counts.to(x.dtype)]))
    columns, codes, counts = torch.cat(found, 1)
    # A cut between counts, not inside a tie, keeps the choice independent of how categories are numbered.
    cut = counts.sort(descending=True).values[MAX_LEVEL_CHANNELS] if len(counts) > MAX_LEVEL_CHANNELS else 1
    kept = counts > cut
    return columns[kept].long(), codes[kept], counts[kept]


@dataclass(frozen=True)
class Layout:
    """What each channel is: its kind, the column it reads, and where along that column it lies."""

    kind: Tensor
    column: Tensor
    place: Tensor


class Channels:
    """Maps rows [rows, columns] to centred channels [rows, channels], ordered by `Kind`."""

    fences: Tensor | None = None  # also those of a pickle that has none

    def __init__(self, x: Tensor, categorical: Tensor, dtype: torch.dtype) -> None:
        self.dtype, self.fences = dtype, error_fences(x, categorical)
        raw, x = x, without_errors(x, self.fences)
        low, high = x.nan_to_num(torch.inf).amin(0), x.nan_to_num(-torch.inf).amax(0)
        many_valued = ((x > low) & (x < high)).any(0)
        nominal = categorical & many_valued
        self.numeric = ((high > low) & ~nominal).nonzero()[:, 0]
        self.graded = many_valued[self.numeric].nonzero()[:, 0]
        self.level_column, self.level_code, level_count = frequent_levels(x, nominal)
        gaps = x.isnan()
        self.gappy = (gaps.any(0) & ~gaps.all(0)).nonzero()[:, 0]
        # A two-valued category is a number only for the two codes seen.
        self.pair_codes = torch.stack([low, high]).masked_fill(~categorical | nominal, torch.nan)[:, self.numeric]

        numbers = x[:, self.numeric]
        self.robust, self.plain = Scaler.robust(x)[self.numeric], Scaler.standard(raw)[self.numeric]
        z = soft_clip(self.robust(numbers), 5.0)
        # More rows can support finer steps.
        steps = max(
            3, min(max(8, round(0.55 * len(x) ** 0.5)), MAX_STEPS, MAX_STEP_CHANNELS // max(1, len(self.graded)))
        )
        knots, ranks, distinct = quantile_knots(z[:, self.graded], steps)
        self.step_source, step = (knots.diff() > 1e-9).nonzero().T
        self.step_start = knots[self.step_source, step].to(dtype)
        self.step_width = knots.diff()[self.step_source, step].to(dtype)
        self.step_rise = torch.special.ndtri(ranks.clamp(0.01, 0.99)).diff()[self.step_source, step].to(dtype)

        self.distinct = torch.full_like(low, 2).index_copy(0, self.numeric[self.graded], distinct.to(low.dtype))
        self.distinct = self.distinct.index_add(0, self.level_column, torch.ones_like(level_count)).to(dtype)
        graded = self.numeric[self.graded]
        columns = [self.numeric] * 3 + [graded] * 2 + [graded[self.step_source], self.level_column, self.gappy]
        kind = torch.cat([torch.full_like(column, kind) for kind, column in zip(Kind, columns, strict=True)])
        place = torch.zeros_like(kind, dtype=dtype)
        place[kind == Kind.STEP] = ((ranks[:, 1:] + ranks[:, :-1])[self.step_source, step] - 1).abs().to(dtype)
        self.layout = Layout(kind, torch.cat(columns), place)

        own = self._own_channels(raw)
        self.centre = own.nanmean(0)
        own = (own - self.centre).nan_to_num()
        count = len(self.numeric)
        self.gain = torch.ones_like(self.centre)
        self.gain[:count] = own[:, :count].square().mean(0).clamp(min=1e-6).rsqrt()
        z = own[:, :count] * self.gain[:count]
        self.correlation = z.T @ z / len(z)
        self.whitening = matrix_power(self.correlation, -0.5, ridge=0.003 + 0.05 * count / len(z))

    def _own_channels(self, x: Tensor) -> Tensor:
        """The channels that read one column each; NaN where the cell is missing."""
        raw, x = x, without_errors(x, self.fences)
        numbers = x[:, self.numeric]
        unseen = ((numbers - self.pair_codes[:, None]).abs() > 0).all(0)
        numbers = numbers.masked_fill(unseen, torch.nan)
        z = soft_clip(self.robust(numbers), 5.0).to(self.dtype)
        # One channel keeps what looks like an error, in case it is real and matters.
        linear = soft_clip(self.plain(raw[:, self.numeric])[:, self.graded], 10.0).to(self.dtype)
        steps = ((z[:, self.graded[self.step_source]] - self.step_start) / self.step_width).clamp(0, 1)
        rank = torch.zeros_like(linear).index_add(1, self.step_source, steps * self.step_rise)
        levels = x[:, self.level_column] == self.level_code
        return torch.cat([z, linear, rank, steps, levels, x[:, self.gappy].isnan()], 1)

    def __call__(self, x: Tensor, steering: Tensor) -> Tensor:
        own = (self._own_channels(x) - self.centre).nan_to_num() * self.gain
        z = own[:, : len(self.numeric)]
        return torch.cat([z @ steering.to(z), z @ self.whitening, own], 1)
