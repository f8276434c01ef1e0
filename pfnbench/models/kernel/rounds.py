"""The rounds: solve on a growing sample, let the network move the kernel, and repeat."""

import itertools
from collections.abc import Collection
from dataclasses import dataclass

import torch
from torch import Tensor

from pfnbench.models.kernel.channels import Channels, Kind
from pfnbench.models.kernel.evidence import weigh
from pfnbench.models.kernel.fixed_point import FIRST_ROWS, FixedPointSteps
from pfnbench.models.kernel.gram import Kernel, Moments
from pfnbench.models.kernel.overfitting import Overfitting, measure_overfitting
from pfnbench.models.kernel.progress import shown
from pfnbench.models.kernel.refiner import KernelState, Refiner
from pfnbench.models.kernel.schedule import Schedule
from pfnbench.models.kernel.statistics import describe
from pfnbench.models.kernel.steering import steered, steering_along, unsteered_slopes
from pfnbench.models.kernel.table import Table
from pfnbench.models.kernel.targets import Targets

CHANNEL_PARTS = {"steps": Kind.STEP, "steering": Kind.STEERED, "whitening": Kind.WHITENED}
# An optional round follows one that lowered the log of the held-out errors by this much.
FAST_PROGRESS = 0.14


@dataclass(frozen=True)
class Refined:
    """What the rounds leave for the last solve."""

    kernel: Kernel
    table_state: Tensor
    steering: Tensor
    targets: Targets
    held_out: Moments  # each row's prediction from other rows, in the last round
    overfitting: Overfitting


@dataclass(frozen=True)
class RoundErrors:
    """One round's weighted errors: held out on the rows that it read, and forecast on those that the next will add."""

    read: Tensor
    forecast: Tensor

    def progress_since(self, last: "RoundErrors") -> Tensor:
        """The fall in the log of the errors. New rows give the honest measure. Once there are none, all must serve."""
        earlier = last.forecast if len(last.forecast) else last.read
        return (earlier.sum() / self.read[len(self.read) - len(earlier) :].sum()).log()


def _kernel(state: KernelState, channels: Channels, without: Collection[str]) -> Kernel:
    log_weights = state.log_weights
    for name in CHANNEL_PARTS.keys() & without:
        log_weights = log_weights.masked_fill((channels.layout.kind == CHANNEL_PARTS[name])[:, None], -25)
    return Kernel.from_logs(log_weights, state.log_scalars)


def refine(
    refiner: Refiner, table: Table, channels: Channels, targets: Targets, schedule: Schedule, without: Collection[str]
) -> Refined:
    """`targets` are those of the channels' sample of rows."""
    rows, numeric, weight = channels.context.to(torch.float32), len(channels.numeric), table.weight[channels.sample]
    state = refiner.begin(channels.layout, *describe(channels, rows, targets, table.categorical))
    steering = torch.eye(numeric).to(rows.dense)
    # With more columns than rows, the fit's directions are the rows' noise.
    steers = "steering" not in without and 0 < numeric < len(rows)
    slopes = unsteered_slopes(channels, rows) if steers else None

    errors, required = RoundErrors(weight[:0], weight[:0]), len(schedule.counts) - schedule.optional
    steps = FixedPointSteps.start(len(state.column), like=state.log_weights)
    rounds = enumerate(itertools.pairwise([*schedule.counts, len(rows)]))
    for index, (count, coming) in shown(rounds, len(schedule.counts), "Learning the kernel", len(table.y)):
        with torch.no_grad():
            kernel = _kernel(state, channels, without).to(torch.float32)
        last = index == len(schedule.counts) - 1
        jacobian = None if slopes is None or last else torch.cat([steering, slopes])
        evidence = weigh(kernel, rows[:coming], count, targets, weight, schedule.block_rows, jacobian)

        held_out = evidence.held_out.to(state.table.dtype)
        earlier = errors
        errors = RoundErrors(*(evidence.targets.errors(held_out) * weight[:coming]).tensor_split([count]))
        if index < required:
            # Errors under another warp do not compare.
            forecast = earlier.forecast if evidence.targets.chosen == targets.chosen else weight[:0]
            overfitting = measure_overfitting(errors.read, len(earlier.read), forecast)
        last = last or (index + 1 >= required and not errors.progress_since(earlier) > FAST_PROGRESS)

        before, state = state, refiner(state, evidence, overfitting, channels.layout.column, count)
        if count > FIRST_ROWS and not refiner.training:
            move, gradient = state.log_weights - before.log_weights, evidence.gradients.weights.to(state.table)
            correction, steps = steps.correct(move, gradient, channels.layout.column, count)
            state = state.moved(correction)
        targets = evidence.targets if "propagation" in without else evidence.targets.revised(held_out)
        if last:
            break
        if evidence.outer_product is not None:
            steering = steering_along(evidence.outer_product, channels.correlation)
            rows = steered(rows, steering)
    return Refined(_kernel(state, channels, without), state.table, steering, targets, held_out, overfitting)
