"""Step 2: the network that sets the kernel. It keeps a state for each channel, each column and the table."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from pfnbench.models.base import mlp
from pfnbench.models.kernel.channels import Channels, Kind
from pfnbench.models.kernel.evidence import SUMMARY_SIZE, Evidence
from pfnbench.models.kernel.targets import Targets

# Log weights before any learning, by channel kind, for the smooth, rough and additive kernels.
STARTING_WEIGHTS = (
    (-3.0, -3.5, -4.0),
    (-4.0, -4.5, -3.5),
    (-2.5, -3.0, -2.5),
    (-3.5, -4.0, -3.0),
    (-2.8, -3.0, -2.5),
    (-3.3, -2.5, -3.0),
    (-1.5, -1.5, -1.5),
    (-2.0, -2.0, -2.0),
)
# Logs of the smooth, rough and copy scales, the noise, and the rational quadratic's shape.
STARTING_SCALARS = (-0.3, -1.0, -4.0, -2.0, 0.0)
SIGNALS = 5
LARGEST_FAMILIAR_CONTEXT = 1500


@dataclass(frozen=True)
class Belief:
    channel: Tensor
    column: Tensor
    table: Tensor
    log_weights: Tensor  # [channels, 3]
    log_scalars: Tensor  # [5]
    start: Tensor


def _signals(gradient: Tensor) -> Tensor:
    """[..., (fit, complexity)] -> [..., SIGNALS]. The first is the classical fixed-point step for a log weight."""
    fit, complexity = gradient.unbind(-1)
    gain, cost = fit - complexity, complexity.abs()
    significance = gain / (cost + 1e-3).sqrt()
    signals = [gain / (cost + 0.3), gain / (cost + 1e-5), significance, gain]
    return torch.stack([*signals, cost], -1).asinh().mul(gradient.new_tensor([1, 1, 0.7, 0.5, 0.5]))


def _log(values: Tensor) -> Tensor:
    return (values + 1e-4).log() / 4


def _normalise(state: Tensor) -> Tensor:
    return state * (state.square().mean(-1, keepdim=True) + 0.3).rsqrt()


def _sum_by_column(values: Tensor, column: Tensor, columns: int) -> Tensor:
    return values.new_zeros(columns, *values.shape[1:]).index_add(0, column, values)


class Refiner(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        narrow = width // 2
        self.kind = nn.Embedding(len(Kind), narrow)
        self.kind.weight.data *= 0.5
        self.channel_start = nn.Linear(5, narrow)
        self.column_start = mlp(narrow + 7, width, width)
        self.table_start = mlp(width + 6, width, width)
        self.column_update = mlp(2 * width + narrow + 3 * SIGNALS + 3, 2 * width, width, 0.3)
        self.table_update = mlp(3 * width + 7 * SIGNALS + SUMMARY_SIZE + 9, 2 * width, width, 0.3)
        self.channel_update = mlp(2 * narrow + 3 * SIGNALS + 3, width, narrow, 0.3)
        self.broadcast = nn.Linear(2 * width, narrow)
        self.channel_step = mlp(narrow, narrow, 9, 0.05)
        self.column_step = mlp(2 * width, width, 6, 0.05)
        self.table_step = mlp(width, width, 15, 0.05)
        self.first_weights = mlp(narrow + width, narrow, 3, 0.05)
        self.first_scalars = mlp(width, narrow, 5, 0.05)
        self.starting_weights = nn.Parameter(torch.tensor(STARTING_WEIGHTS))
        self.starting_scalars = nn.Parameter(torch.tensor(STARTING_SCALARS))

    def begin(self, channels: Channels, values: Tensor, targets: Targets, categorical: Tensor) -> Belief:
        """The first kernel, from each channel's and column's statistics against the target."""
        kind, column, place = vars(channels.layout).values()
        rows, columns = len(values), len(categorical)
        variance = values.square().mean(0)
        explained = (values.T @ targets.standardised.to(values) / rows).square().sum(1) / (variance + 1e-6)
        kurtosis = values.square().square().mean(0) / (variance.square() + 1e-9)
        statistics = [_log(variance), _log(explained), (explained * rows).log1p() / 2, _log(kurtosis), place]
        channel = self.kind(kind) + self.channel_start(torch.stack(statistics, 1).to(place))

        count = _sum_by_column(torch.ones_like(place), column, columns)
        strongest = torch.zeros_like(count).scatter_reduce(0, column, explained.to(count), "amax")
        redundancy = torch.zeros_like(count).index_copy(0, channels.numeric, channels.correlation.square().sum(0).log())
        gaps = _sum_by_column(variance.to(count) * (kind == Kind.MISSING), column, columns)
        statistics = [_log(strongest), (strongest * rows).log1p() / 2, _log(channels.distinct), _log(count + 1)]
        statistics += [redundancy, gaps.sqrt() * 2, categorical.to(count) * (channels.distinct > 2)]
        pooled = _sum_by_column(channel, column, columns) / count.clamp(min=1)[:, None]
        state = self.column_start(torch.cat([pooled, torch.stack(statistics, 1)], 1))

        used = max(1, int((count > 0).sum()))
        size = math.log(min(rows, LARGEST_FAMILIAR_CONTEXT) / 200)
        heaviness = float(_log(targets.standardised.square().sum(1).square().mean()))
        facts = [size, math.log(min(used, 150) / 10), targets.classes > 0, math.log(min(targets.classes, 12) + 1)]
        facts += [heaviness, 5 / (rows + 2)]
        table = self.table_start(torch.cat([(count > 0).to(state) @ state / used, state.new_tensor(facts)]))

        shift = self.first_weights(torch.cat([channel, (state + table)[column]], 1))
        # However many steps a column has, together they start with the same weight.
        steps = _sum_by_column((kind == Kind.STEP).to(place), column, columns)[column]
        crowding = torch.where(kind == Kind.STEP, (steps + 1).log() - math.log(13), 0)[:, None]
        start = self.starting_weights[kind] - math.log(used) - crowding + 2 * shift
        return Belief(channel, state, table, start, self.starting_scalars + self.first_scalars(table), start)

    def forward(self, belief: Belief, evidence: Evidence, column: Tensor, rows: int) -> Belief:
        """One round: read the evidence into the states, then move every weight."""
        columns, gradient = len(belief.column), evidence.weights.to(belief.table)
        by_channel = _signals(gradient)
        by_column = _signals(_sum_by_column(gradient, column, columns))
        by_table = _signals(torch.cat([evidence.scalars.to(gradient), gradient.sum(0)]))
        log_weights = belief.log_weights.detach()
        column_weights = _sum_by_column(log_weights.exp(), column, columns)
        count = _sum_by_column(torch.ones_like(column), column, columns)[:, None]

        pooled = _sum_by_column(_normalise(belief.channel), column, columns) / count.clamp(min=1)
        seen = [_normalise(belief.column), _normalise(belief.table).expand(columns, -1), pooled]
        state = belief.column + self.column_update(torch.cat([*seen, by_column.flatten(1), _log(column_weights)], 1))

        # The table sees the typical column, and the columns that carry the weight.
        shares = functional.normalize(torch.cat([count > 0, column_weights.sum(1, keepdim=True)], 1), p=1, dim=0)
        seen = [_normalise(belief.table), (shares.T @ _normalise(state)).flatten(), by_table.flatten()]
        seen += [evidence.summary.to(state), belief.log_scalars.detach() / 4, _log(column_weights.sum(0))]
        seen += [state.new_tensor([math.log(min(rows, LARGEST_FAMILIAR_CONTEXT) / 200)])]
        table = belief.table + self.table_update(torch.cat(seen))

        above = torch.cat([_normalise(state), _normalise(table).expand(columns, -1)], 1)
        seen = [_normalise(belief.channel), self.broadcast(above)[column], by_channel.flatten(1)]
        channel = belief.channel + self.channel_update(torch.cat([*seen, (log_weights + 5) / 4], 1))

        rate, push, pull = self.channel_step(_normalise(channel)).split(3, 1)
        column_rate, column_push = self.column_step(above).split(3, 1)
        table_rate, table_push, shape_push = self.table_step(_normalise(table)).split(7)
        table_move = (2 * torch.sigmoid(2 * table_rate - 0.5)) * by_table[:, 0] + table_push
        column_move = 2 * torch.sigmoid(2 * column_rate - 1) * by_column[..., 0] + column_push
        move = 2 * torch.sigmoid(2 * rate - 1) * by_channel[..., 0] + push + column_move[column] + table_move[4:] / 3
        moved = torch.lerp(belief.log_weights + 3 * torch.tanh(move / 3), belief.start, torch.sigmoid(2 * pull - 3))
        scalars = belief.log_scalars + 2 * torch.tanh(torch.cat([table_move[:4], shape_push]) / 2)
        return Belief(channel, state, table, moved.clamp(-18, 4), scalars.clamp(-11, 4), belief.start)
