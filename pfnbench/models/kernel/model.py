"""The kernel PFN: a network reads a table and sets a kernel; one exact solve then answers every query.

channels.py encodes the cells, refiner.py sets the kernel from the evidence of evidence.py, and heads.py turns the
last solve into a distribution. No gradient step is taken on the table.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from pfnbench.models.base import PFN
from pfnbench.models.distributions import Classes, NormalMixture, Predictive, Rescaled
from pfnbench.models.kernel.algebra import factorise, solve
from pfnbench.models.kernel.channels import Channels, Kind, matrix_power
from pfnbench.models.kernel.evidence import Evidence, gradient_outer_product, weigh
from pfnbench.models.kernel.gram import Kernel, Moments, Points, Rows, predict
from pfnbench.models.kernel.heads import ClassHead, RegressionHead
from pfnbench.models.kernel.held_out import leave_out
from pfnbench.models.kernel.ordering import content_order, row_keys
from pfnbench.models.kernel.refiner import Belief, Refiner
from pfnbench.models.kernel.targets import ClassTargets, RegressionTargets, Targets
from pfnbench.models.registry import ARCHITECTURES
from pfnbench.models.scaling import Scaler
from pfnbench.priors.base import Context, Domain

CHANNEL_PARTS = {"steps": Kind.STEP, "steering": Kind.STEERED, "whitening": Kind.WHITENED}
REMOVABLE = (*CHANNEL_PARTS, "warp", "propagation", "reweighting")
FEWEST_ROUND_ROWS = 150
# A round's work is its rows squared times its channels. Wide tables stay within this, but may always read so many rows.
ROUND_WORK, WIDE_ROUND_ROWS = 7e9, 2000
FLOAT64_ROWS = 1500
BLOCK_ROWS = 512


@dataclass(frozen=True)
class Solved:
    """One table and target, ready for queries."""

    channels: Channels
    steering: Tensor
    points: Points
    targets: Targets
    kernel: Kernel
    factor: Tensor
    coefficients: Tensor
    left_out: list[Moments]  # alone; then, if there are copies, with them
    table: Tensor


@ARCHITECTURES.register("kernel")
class KernelPFN(PFN):
    """`without` removes any of `REMOVABLE`, for ablations."""

    max_features = 2_000
    max_classes = None
    inference_mode = True
    round_ratio = 0.8  # also that of a model pickled without the setting

    def __init__(
        self,
        domain: Domain,
        width: int = 64,
        rounds: int = 8,
        refine_rows: int = 2000,
        without: Sequence[str] = (),
        round_ratio: float = round_ratio,
    ) -> None:
        super().__init__(domain)
        if unknown := set(without) - set(REMOVABLE):
            raise ValueError(f"The kernel PFN has no part {unknown.pop()!r}; choose from {', '.join(REMOVABLE)}.")
        if not 0 < round_ratio <= 1:
            raise ValueError(f"The kernel PFN's round_ratio is above 0 and at most 1; got {round_ratio}.")
        self.rounds, self.refine_rows, self.round_ratio, self.without = rounds, refine_rows, round_ratio, tuple(without)
        self.refiner = Refiner(width)
        self.class_head = ClassHead(width)
        self.regression_head = RegressionHead(width)

    def encode(self, context: Context) -> tuple[list[list[Solved]], Scaler | None]:
        scaler = None if context.classes else Scaler.standard(context.y)
        y = scaler(context.y) if scaler else context.y
        solved = [
            [self._solve(x.double(), column, categorical, context.classes) for column in outputs.T]
            for x, outputs, categorical in zip(context.x, y, context.categorical_mask(), strict=True)
        ]
        return solved, scaler

    def answer(self, state: tuple[list[list[Solved]], Scaler | None], x: Tensor) -> Predictive:
        solved, scaler = state
        answers = [
            [self._answer(one, rows.double()) for one in outputs] for outputs, rows in zip(solved, x, strict=True)
        ]
        if scaler is None:
            return Classes(torch.stack([outputs[0].logits for outputs in answers]))
        parts = (
            torch.stack([torch.stack([getattr(one, name) for one in outputs], 1) for outputs in answers])
            for name in ("logits", "means", "stds")
        )
        return Rescaled(NormalMixture(*parts), scaler.shift, scaler.scale)

    def _solve(self, x: Tensor, y: Tensor, categorical: Tensor, classes: int) -> Solved:
        key = row_keys(x)
        order = content_order(key, y)
        x, y, key, dtype = x[order], y[order], key[order], self.dtype
        targets = (
            ClassTargets(y.long(), classes, dtype)
            if classes
            else RegressionTargets(y.to(dtype), "warp" not in self.without)
        )
        channels = Channels(x, categorical, dtype)
        schedule = self._schedule(len(x), len(channels.layout.kind))
        belief, steering, held_out = self._refine(channels, x, key, targets, categorical, schedule)

        kernel, rows = self._kernel(belief, channels), Rows(channels(x, steering), key)
        kernel = kernel if self.training else kernel.pruned(rows)
        head: Any = self.class_head if classes else self.regression_head
        columns, noise_factor = head.reweight(targets, held_out, belief.table, float("reweighting" not in self.without))
        noise = (kernel.noise + targets.extra_noise) * noise_factor
        points = kernel.place(rows)
        factor, jitter = factorise(
            lambda: kernel.to(torch.float32).lower_triangle(points.to(torch.float32)), noise.float()
        )
        coefficients = solve(factor, columns.float()).to(dtype)

        last = slice(-schedule[-1], None)
        latent = leave_out(factor[last, last], coefficients[last], columns[last], noise[last] + jitter, key[last])
        left_out = [Moments(moments.mean, moments.variance + kernel.noise) for moments in latent]
        factor = factor.to(dtype) if len(x) <= FLOAT64_ROWS else factor
        return Solved(channels, steering, points, targets, kernel, factor, coefficients, left_out, belief.table)

    def _kernel(self, belief: Belief, channels: Channels) -> Kernel:
        log_weights = belief.log_weights
        for name in CHANNEL_PARTS.keys() & self.without:
            log_weights = log_weights.masked_fill((channels.layout.kind == CHANNEL_PARTS[name])[:, None], -25)
        return Kernel.from_logs(log_weights, belief.log_scalars)

    def _schedule(self, rows: int, channels: int) -> list[int]:
        """How many rows each round reads: a growing sample, since early rounds need only the broad picture.

        Training varies the rounds, so that the network learns to converge, and at times reads only part of a table,
        as it must on large ones.
        """
        affordable = max(WIDE_ROUND_ROWS, round((ROUND_WORK / (channels + 1)) ** 0.5))
        rounds, most = self.rounds, min(rows, self.refine_rows, affordable)
        if self.training:
            rounds = int(torch.randint(min(3, rounds), rounds + 1, ()))
            most = round(most * min(1.0, 0.3 + 2.5 * float(torch.rand(()))))
        sizes = (round(most * self.round_ratio**left) for left in reversed(range(rounds)))
        return [min(rows, max(FEWEST_ROUND_ROWS, size)) for size in sizes]

    def _refine(
        self, channels: Channels, x: Tensor, key: Tensor, targets: Targets, categorical: Tensor, schedule: list[int]
    ) -> tuple[Belief, Tensor, Moments]:
        """The kernel's settings, the steering matrix, and every row's prediction from other rows."""
        numeric = len(channels.numeric)
        steering = torch.eye(numeric, device=x.device)
        rows = Rows(channels(x, steering).float(), key)
        belief = self.refiner.begin(channels, rows.channels, targets, categorical)
        z = rows.channels[:, 2 * numeric : 3 * numeric]
        own_column = channels.layout.column[:, None] == channels.numeric
        jacobian = rows.channels.T @ z / len(z) * own_column
        jacobian[numeric : 2 * numeric] = channels.whitening

        fresh_errors = x.new_zeros(0)
        for index, (count, coming) in enumerate(itertools.pairwise([*schedule, len(x)])):
            with torch.no_grad():
                kernel = self._kernel(belief, channels).to(torch.float32)
            evidence = weigh(kernel, rows[:count], targets, fresh_errors)
            belief = self.refiner(belief, evidence, channels.layout.column, count)
            held_out = self._held_out(kernel, rows[:coming], evidence, self.dtype)
            fresh_errors = targets.errors(held_out)[count:]
            if isinstance(targets, ClassTargets) and "propagation" not in self.without:
                targets.revise(held_out)
            if index < len(schedule) - 1 and numeric and "steering" not in self.without:
                jacobian[:numeric] = steering
                outer = gradient_outer_product(kernel, rows[:count], evidence, jacobian)
                steering = matrix_power(outer / (outer.trace() + 1e-30), 0.5, ridge=1e-6)
                steering *= (numeric / (steering * (channels.correlation.float() @ steering)).sum()).sqrt()
                rows.channels[:, :numeric] = z @ steering
        return belief, steering, held_out

    @staticmethod
    def _held_out(kernel: Kernel, rows: Rows, evidence: Evidence, dtype: torch.dtype) -> Moments:
        count = len(evidence.factor)
        moments = [evidence.held_out]
        for start in range(count, len(rows), BLOCK_ROWS):
            block = kernel.place(rows[start : start + BLOCK_ROWS])
            cross = kernel.parts(block, evidence.points).total
            moments.append(predict(kernel, evidence.factor, evidence.coefficients, cross, block))
        means, variances = [part.mean for part in moments], [part.variance for part in moments]
        return Moments(torch.cat(means).to(dtype), torch.cat(variances).to(dtype))

    def _answer(self, solved: Solved, x: Tensor) -> Classes | NormalMixture:
        """A query that copies a context row is judged by rows left out alone; a new one, by rows left out with their
        copies, which would otherwise make it look far too easy."""
        key = row_keys(x)
        judge = torch.where(torch.isin(key, solved.points.key), 0, len(solved.left_out) - 1)
        answers = [
            self._read(solved, x[judge == index], key[judge == index], solved.left_out[index])
            for index in judge.unique().tolist()
        ]
        places = judge.argsort(stable=True).argsort()
        fields = zip(*(vars(answer).values() for answer in answers), strict=True)
        return type(answers[0])(*(torch.cat(parts)[places] for parts in fields))

    def _read(self, solved: Solved, x: Tensor, key: Tensor, left_out: Moments) -> Classes | NormalMixture:
        points = solved.kernel.place(Rows(solved.channels(x, solved.steering), key))
        parts = solved.kernel.parts(points, solved.points)
        query = predict(solved.kernel, solved.factor, solved.coefficients, parts.total, points)
        head = self.class_head if solved.targets.classes else self.regression_head
        return head(solved.targets, query, left_out, parts.rough_distance[:, -len(left_out.mean) :], solved.table)
