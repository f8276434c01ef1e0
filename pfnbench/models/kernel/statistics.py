"""What the network knows of each channel, each column and the table before any solve."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from pfnbench.models.kernel.channels import Channels, Kind
from pfnbench.models.kernel.features import scaled_log
from pfnbench.models.kernel.rows import Rows
from pfnbench.models.kernel.targets import Targets

# Sizes past those that training often sees are shown to the network as these.
FAMILIAR_ROWS, FAMILIAR_COLUMNS, FAMILIAR_CLASSES = 1500, 150, 12


class ChannelStatistics(NamedTuple):
    log_variance: Tensor
    log_explained: Tensor  # the share of the target's variance that the channel explains alone
    significance: Tensor
    log_kurtosis: Tensor
    place: Tensor


class ColumnStatistics(NamedTuple):
    log_explained: Tensor  # by its best channel
    significance: Tensor
    log_distinct: Tensor
    log_channels: Tensor
    redundancy: Tensor  # the log of its summed squared correlations
    gaps: Tensor
    nominal: Tensor


class TableStatistics(NamedTuple):
    log_rows: float
    log_columns: float
    is_classification: float
    log_classes: float
    log_target_kurtosis: float
    inverse_rows: float
    log_columns_per_row: float


def sum_by_column(values: Tensor, column: Tensor, columns: int) -> Tensor:
    return values.new_zeros(columns, *values.shape[1:]).index_add(0, column, values)


def log_rows(rows: int) -> float:
    return math.log(min(rows, FAMILIAR_ROWS) / 200)


def _explained_by_codes(codes: Tensor, target: Tensor) -> Tensor:
    """[coded channels]: z² / rows, like a squared correlation, for z the evidence that rows of one code are alike."""
    row, channel = codes.nonzero().T
    distinct, group = codes[row, channel].unique(return_inverse=True)
    sums = target.new_zeros(len(distinct), target.shape[1]).index_add(0, group, target[row])
    # For each row, the product of its target with those of the other rows of its code.
    products = (target[row] * (sums[group] - target[row])).sum(1)
    pairs = sum_by_column((group.bincount()[group] - 1).to(target), channel, codes.shape[1])
    return sum_by_column(products, channel, codes.shape[1]).relu().square() / (2 * pairs + 1) / len(codes)


def describe(
    channels: Channels, rows: Rows, targets: Targets, categorical: Tensor
) -> tuple[ChannelStatistics, ColumnStatistics, TableStatistics]:
    layout, count, columns = channels.layout, len(rows), len(categorical)
    target, squares = targets.standardised.to(rows.dense), rows.squares()
    variance = squares.mean(0)
    covariance = (rows.dense.T @ target / count).square().sum(1)
    explained = covariance / (variance[: len(covariance)] + 1e-6)
    if rows.codes.shape[1]:
        explained = torch.cat([explained, _explained_by_codes(rows.codes, target)])
    by_channel = ChannelStatistics(
        log_variance=scaled_log(variance),
        log_explained=scaled_log(explained),
        significance=(explained * count).log1p() / 2,
        log_kurtosis=scaled_log(squares.square().mean(0) / (variance.square() + 1e-9)),
        place=layout.place.to(variance),
    )

    members = sum_by_column(torch.ones_like(variance), layout.column, columns)
    strongest = torch.zeros_like(members).scatter_reduce(0, layout.column, explained, "amax")
    redundancy = channels.correlation.square().sum(0).clamp(min=1).log().to(members)
    by_column = ColumnStatistics(
        log_explained=scaled_log(strongest),
        significance=(strongest * count).log1p() / 2,
        log_distinct=scaled_log(channels.distinct).to(members),
        log_channels=scaled_log(members + 1),
        redundancy=torch.zeros_like(members).index_copy(0, channels.numeric, redundancy),
        gaps=sum_by_column(variance * (layout.kind == Kind.MISSING), layout.column, columns).sqrt() * 2,
        nominal=(categorical & (channels.distinct > 2)).to(members),
    )
    by_table = TableStatistics(
        log_rows=log_rows(count),
        log_columns=math.log(min(columns, FAMILIAR_COLUMNS) / 10),
        is_classification=targets.classes > 0,
        log_classes=math.log(min(targets.classes, FAMILIAR_CLASSES) + 1),
        log_target_kurtosis=float(scaled_log(target.square().sum(1).square().mean())),
        inverse_rows=5 / (count + 2),
        log_columns_per_row=math.log(0.02 + min(columns / count, 20)) / 2 + 1,
    )
    return by_channel, by_column, by_table
