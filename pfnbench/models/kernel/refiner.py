"""Step 3: the network that sets the kernel. It keeps a hidden state for each channel, each column and the table."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from pfnbench.models.base import mlp
from pfnbench.models.kernel.channels import Kind, Layout
from pfnbench.models.kernel.evidence import Evidence, FitSummary
from pfnbench.models.kernel.features import scaled_log, stack, width_of
from pfnbench.models.kernel.overfitting import Overfitting
from pfnbench.models.kernel.statistics import (
    ChannelStatistics,
    ColumnStatistics,
    TableStatistics,
    log_rows,
    sum_by_column,
)

# Log weights before any learning, for the smooth, rough and additive kernels.
STARTING_WEIGHTS = {
    Kind.STEERED: (-3.0, -3.5, -4.0),
    Kind.WHITENED: (-4.0, -4.5, -3.5),
    Kind.ROBUST: (-2.5, -3.0, -2.5),
    Kind.LINEAR: (-3.5, -4.0, -3.0),
    Kind.RANK: (-2.8, -3.0, -2.5),
    Kind.STEP: (-3.3, -2.5, -3.0),
    Kind.LEVEL: (-1.5, -1.5, -1.5),
    Kind.MISSING: (-2.0, -2.0, -2.0),
    Kind.FAR: (-5.5, -6.0, -5.0),
    Kind.RARE_LEVEL: (-1.5, -1.5, -1.0),
    Kind.UNKNOWN: (-3.0, -3.0, -1.5),
}
# Logs of the smooth, rough and copy scales, the noise, and the rational quadratic's shape.
STARTING_SCALARS = (-0.3, -1.0, -4.0, -2.0, 0.0)
LOG_WEIGHT_RANGE = (-18, 4)
KERNELS, SCALARS = 3, len(STARTING_SCALARS)
# The table's state reads the gradients of every scalar but the shape, and each kernel's summed over its channels.
TABLE_GRADIENTS = SCALARS - 1 + KERNELS


@dataclass(frozen=True)
class KernelState:
    channel: Tensor  # [channels, width / 2]
    column: Tensor  # [columns, width]
    table: Tensor  # [width]
    log_weights: Tensor  # [channels, kernels]
    log_scalars: Tensor  # [scalars]
    first_log_weights: Tensor

    def moved(self, move: Tensor) -> "KernelState":
        return replace(self, log_weights=(self.log_weights + move).clamp(*LOG_WEIGHT_RANGE))


class GradientSignals(NamedTuple):
    """Views of a gradient's gain, which is its fit less its complexity."""

    damped_step: Tensor  # MacKay's fixed-point step for a log weight, damped where the weight hardly matters
    step: Tensor
    significance: Tensor
    gain: Tensor
    complexity: Tensor

    @classmethod
    def of(cls, gradient: Tensor) -> "GradientSignals":
        fit, complexity = gradient.unbind(-1)
        gain, cost = fit - complexity, complexity.abs()
        return cls(
            damped_step=(gain / (cost + 0.3)).asinh(),
            step=(gain / (cost + 1e-5)).asinh(),
            significance=(gain / (cost + 1e-3).sqrt()).asinh() * 0.7,
            gain=gain.asinh() / 2,
            complexity=cost.asinh() / 2,
        )


def _normalise(state: Tensor) -> Tensor:
    return state * (state.square().mean(-1, keepdim=True) + 0.3).rsqrt()


def _rate(logit: Tensor, offset: float) -> Tensor:
    """A step size between 0 and 2."""
    return 2 * torch.sigmoid(2 * logit - offset)


class Refiner(nn.Module):
    """A learned optimiser. Its weights are shared by all channels and columns, so it takes any number of them."""

    def __init__(self, width: int) -> None:
        super().__init__()
        narrow, signals = width // 2, width_of(GradientSignals)
        own_evidence = KERNELS * (signals + 1)  # the signals and the weight, for each kernel
        table_evidence = TABLE_GRADIENTS * signals + width_of(FitSummary, Overfitting) + SCALARS + KERNELS + 1
        self.kind = nn.Embedding(len(Kind), narrow)
        self.kind.weight.data *= 0.5
        self.channel_start = nn.Linear(width_of(ChannelStatistics), narrow)
        self.column_start = mlp(narrow + width_of(ColumnStatistics), width, width)
        self.table_start = mlp(width + width_of(TableStatistics), width, width)
        self.column_update = mlp(2 * width + narrow + own_evidence, 2 * width, width, 0.3)
        self.table_update = mlp(3 * width + table_evidence, 2 * width, width, 0.3)
        self.channel_update = mlp(2 * narrow + own_evidence, width, narrow, 0.3)
        self.broadcast = nn.Linear(2 * width, narrow)
        self.channel_step = mlp(narrow, narrow, 3 * KERNELS, 0.05)
        self.column_step = mlp(2 * width, width, 2 * KERNELS, 0.05)
        self.table_step = mlp(width, width, 2 * TABLE_GRADIENTS + 1, 0.05)
        self.first_weights = mlp(narrow + width, narrow, KERNELS, 0.05)
        self.first_scalars = mlp(width, narrow, SCALARS, 0.05)
        self.starting_weights = nn.Parameter(torch.tensor([STARTING_WEIGHTS[kind] for kind in Kind]))
        self.starting_scalars = nn.Parameter(torch.tensor(STARTING_SCALARS))

    def begin(
        self, layout: Layout, by_channel: ChannelStatistics, by_column: ColumnStatistics, by_table: TableStatistics
    ) -> KernelState:
        """The first kernel, from each channel's and column's statistics against the target."""
        columns = len(by_column.gaps)
        channel = self.kind(layout.kind) + self.channel_start(stack(by_channel).to(self.kind.weight))
        members = sum_by_column(torch.ones_like(channel[:, 0]), layout.column, columns)
        pooled = sum_by_column(channel, layout.column, columns) / members.clamp(min=1)[:, None]
        column = self.column_start(torch.cat([pooled, stack(by_column).to(pooled)], 1))
        table = self.table_start(torch.cat([column.mean(0), column.new_tensor(by_table)]))

        shift = self.first_weights(torch.cat([channel, (column + table)[layout.column]], 1))
        # However many steps a column has, together they start with the weight of twelve.
        is_step = layout.kind == Kind.STEP
        steps = sum_by_column(is_step.to(members), layout.column, columns)[layout.column]
        crowding = torch.where(is_step, ((steps + 1) / 13).log(), 0)[:, None]
        log_weights = self.starting_weights[layout.kind] - math.log(columns) - crowding + 2 * shift
        log_scalars = self.starting_scalars + self.first_scalars(table)
        return KernelState(channel, column, table, log_weights, log_scalars, log_weights)

    def forward(
        self, state: KernelState, evidence: Evidence, overfitting: Overfitting, column_of: Tensor, rows: int
    ) -> KernelState:
        """One round: read the evidence into the hidden states, then move every weight.

        `column_of` [channels] is each channel's column, and `rows` the number that the evidence comes from.
        """
        columns, gradient = len(state.column), evidence.gradients.weights.to(state.table)
        by_channel = GradientSignals.of(gradient)
        by_column = GradientSignals.of(sum_by_column(gradient, column_of, columns))
        by_table = GradientSignals.of(torch.cat([evidence.gradients.scalars.to(gradient), gradient.sum(0)]))
        log_weights = state.log_weights.detach()
        column_weights = sum_by_column(log_weights.exp(), column_of, columns)
        members = sum_by_column(torch.ones_like(column_of), column_of, columns)[:, None]

        pooled = sum_by_column(_normalise(state.channel), column_of, columns) / members.clamp(min=1)
        seen = [_normalise(state.column), _normalise(state.table).expand(columns, -1), pooled]
        seen += [stack(by_column).flatten(1), scaled_log(column_weights)]
        column = state.column + self.column_update(torch.cat(seen, 1))

        # The table sees the typical column, and the columns that carry the weight.
        shares = functional.normalize(torch.cat([members > 0, column_weights.sum(1, keepdim=True)], 1), p=1, dim=0)
        seen = [_normalise(state.table), (shares.T @ _normalise(column)).flatten(), stack(by_table).flatten()]
        seen += [torch.cat([stack(evidence.summary).to(column), stack(overfitting).to(column)]).clamp(-12, 12) / 3]
        seen += [state.log_scalars.detach() / 4, scaled_log(column_weights.sum(0)), column.new_tensor([log_rows(rows)])]
        table = state.table + self.table_update(torch.cat(seen))

        above = torch.cat([_normalise(column), _normalise(table).expand(columns, -1)], 1)
        seen = [_normalise(state.channel), self.broadcast(above)[column_of]]
        seen += [stack(by_channel).flatten(1), (log_weights + 5) / 4]
        channel = state.channel + self.channel_update(torch.cat(seen, 1))

        # Each level moves by a learned multiple of its fixed-point step, plus a learned push.
        rate, push, pull_back = self.channel_step(_normalise(channel)).split(KERNELS, 1)
        column_rate, column_push = self.column_step(above).split(KERNELS, 1)
        table_rate, table_push, shape_push = self.table_step(_normalise(table)).split(TABLE_GRADIENTS)
        scalar_move, kernel_move = (_rate(table_rate, 0.5) * by_table.damped_step + table_push).split(SCALARS - 1)
        column_move = _rate(column_rate, 1) * by_column.damped_step + column_push
        move = _rate(rate, 1) * by_channel.damped_step + push + column_move[column_of] + kernel_move / 3
        moved = state.log_weights + 3 * torch.tanh(move / 3)
        moved = torch.lerp(moved, state.first_log_weights, torch.sigmoid(2 * pull_back - 3))
        scalars = state.log_scalars + 2 * torch.tanh(torch.cat([scalar_move, shape_push]) / 2)
        return KernelState(
            channel, column, table, moved.clamp(*LOG_WEIGHT_RANGE), scalars.clamp(-11, 4), state.first_log_weights
        )
