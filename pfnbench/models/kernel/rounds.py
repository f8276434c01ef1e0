"""The rounds: solve on a growing sample, let the network move the kernel, and repeat."""

import itertools
from collections.abc import Collection
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from pfnbench.models.kernel.algebra import matrix_power
from pfnbench.models.kernel.channels import Channels, Kind
from pfnbench.models.kernel.evidence import weigh
from pfnbench.models.kernel.fixed_point import FIRST_ROWS, FixedPointSteps
from pfnbench.models.kernel.gram import Kernel, Moments
from pfnbench.models.kernel.overfitting import Overfitting, measure_overfitting
from pfnbench.models.kernel.progress import shown
from pfnbench.models.kernel.refiner import KernelState, Refiner
from pfnbench.models.kernel.rows import Rows
from pfnbench.models.kernel.statistics import describe
from pfnbench.models.kernel.table import Table
from pfnbench.models.kernel.targets import Targets

CHANNEL_PARTS = {"steps": Kind.STEP, "steering": Kind.STEERED, "whitening": Kind.WHITENED}
# Early rounds read at least this many rows, but leave a short table's last rows to the last round.
USUAL_ROWS, FEWEST_ROWS = 150, 12
# In a sample of a long table, a class has at least this part of an equal share, or all of its rows.
RARE_SHARE = 0.25
# An optional round follows one that lowered the log of the held-out errors by this much.
FAST_PROGRESS = 0.14


@dataclass(frozen=True)
class Schedule:
    """How many of the leading rows each round reads, and how many of them one solve takes. The last `optional` rounds
    are run only while the errors are still falling fast."""

    counts: list[int]
    block_rows: int
    optional: int = 0

    @classmethod
    def growing(cls, rows: int, rounds: int, ratio: float, block_rows: int) -> "Schedule":
        """Early rounds need only the broad picture. The last reads every row."""
        fewest = min(rows, USUAL_ROWS, max(FEWEST_ROWS, round(rows * ratio)))
        return cls([max(fewest, round(rows * ratio**left)) for left in reversed(range(rounds))], block_rows)

    def extended(self, rounds: int, optional: bool) -> "Schedule":
        """With further rounds on every row."""
        return replace(self, counts=self.counts + self.counts[-1:] * rounds, optional=rounds * optional)


@dataclass(frozen=True)
class Refined:
    """What the rounds leave for the last solve."""

    kernel: Kernel
    table_state: Tensor
    steering: Tensor
    targets: Targets
    held_out: Moments  # each row's prediction from other rows, in the last round
    overfitting: Overfitting


def sample_rows(table: Table, classes: int, count: int) -> Tensor:
    """The rows that the rounds read: about the first `count`, and more of any class that would be rare among them."""
    rows = torch.arange(len(table.y), device=table.y.device)
    if len(rows) <= count or not classes:
        return rows[:count]
    labels = table.y.long()
    sizes = labels.bincount()
    quotas = (sizes * count / len(rows)).clamp(min=RARE_SHARE * count / classes).minimum(sizes)
    rank_in_class = labels.argsort(stable=True).argsort() - (sizes.cumsum(0) - sizes)[labels]
    # Any leading rows have the classes in the same shares.
    turn = (rank_in_class + 0.5) / quotas[labels]
    return turn.argsort(stable=True)[: int((turn < 1).sum())]


def steered(rows: Rows, steering: Tensor) -> Rows:
    """With the first channels set to the robust z-scores times `steering`."""
    count = len(steering)
    z = rows.dense[:, Kind.ROBUST * count : (Kind.ROBUST + 1) * count]
    return replace(rows, dense=torch.cat([z @ steering.to(z), rows.dense[:, count:]], 1))


def _kernel(state: KernelState, channels: Channels, without: Collection[str]) -> Kernel:
    log_weights = state.log_weights
    for name in CHANNEL_PARTS.keys() & without:
        log_weights = log_weights.masked_fill((channels.layout.kind == CHANNEL_PARTS[name])[:, None], -25)
    return Kernel.from_logs(log_weights, state.log_scalars)


def _unsteered_slopes(channels: Channels, rows: Rows) -> Tensor:
    """[dense channels after the steered ones, numeric columns]: each channel's average slope by each column."""
    count = len(channels.numeric)
    _, _, z, _ = rows.dense.tensor_split([count, 2 * count, 3 * count], 1)
    own = rows.dense[:, 2 * count :]
    reads_column = channels.layout.column[2 * count : rows.dense.shape[1], None] == channels.numeric
    return torch.cat([channels.whitening.to(z), own.T @ z / len(z) * reads_column])


def _steering(outer_product: Tensor, correlation: Tensor) -> Tensor:
    """The outer product's square root, scaled so that the steered channels have unit variance on average."""
    root = matrix_power(outer_product / (outer_product.trace() + 1e-30), 0.5, ridge=1e-6)
    return root * (len(root) / (root * (correlation.to(root) @ root)).sum()).sqrt()


def refine(
    refiner: Refiner, table: Table, channels: Channels, targets: Targets, schedule: Schedule, without: Collection[str]
) -> Refined:
    """`targets` are those of the channels' sample of rows."""
    rows, numeric, weight = channels.context.to(torch.float32), len(channels.numeric), table.weight[channels.sample]
    state = refiner.begin(channels.layout, *describe(channels, rows, targets, table.categorical))
    steering = torch.eye(numeric).to(rows.dense)
    # With more columns than rows, the fit's directions are the rows' noise.
    steers = "steering" not in without and 0 < numeric < len(rows)
    slopes = _unsteered_slopes(channels, rows) if steers else None

    familiar, forecast_errors, last_errors = 0, weight[:0], weight[:0]
    steps = FixedPointSteps.start(len(state.column), like=state.log_weights)
    rounds = enumerate(itertools.pairwise([*schedule.counts, len(rows)]))
    for index, (count, coming) in shown(rounds, len(schedule.counts), "Learning the kernel", len(table.y)):
        with torch.no_grad():
            kernel = _kernel(state, channels, without).to(torch.float32)
        last = index == len(schedule.counts) - 1
        jacobian = None if slopes is None or last else torch.cat([steering, slopes])
        evidence = weigh(kernel, rows[:coming], count, targets, weight, schedule.block_rows, jacobian)

        held_out = evidence.held_out.to(state.table.dtype)
        errors = evidence.targets.errors(held_out) * weight[:coming]
        same_warp = evidence.targets.chosen == targets.chosen
        required = len(schedule.counts) - schedule.optional
        if index < required:
            overfitting = measure_overfitting(errors[:count], familiar, forecast_errors if same_warp else errors[:0])
        # New rows give the honest measure of progress. Once there are none, all rows must serve.
        earlier = forecast_errors if len(forecast_errors) else last_errors
        progress = (earlier.sum() / errors[count - len(earlier) : count].sum()).log()
        last = last or (index + 1 >= required and not progress > FAST_PROGRESS)
        familiar, forecast_errors, last_errors = count, errors[count:], errors[:count]

        before, state = state, refiner(state, evidence, overfitting, channels.layout.column, count)
        if count > FIRST_ROWS and not refiner.training:
            move, gradient = state.log_weights - before.log_weights, evidence.gradients.weights.to(state.table)
            correction, steps = steps.correct(move, gradient, channels.layout.column, count)
            state = state.moved(correction)
        targets = evidence.targets if "propagation" in without else evidence.targets.revised(held_out)
        if last:
            break
        if evidence.outer_product is not None:
            steering = _steering(evidence.outer_product, channels.correlation)
            rows = steered(rows, steering)
    return Refined(_kernel(state, channels, without), state.table, steering, targets, held_out, overfitting)
