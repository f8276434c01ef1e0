"""The kernel PFN: a network reads a table and sets a kernel; one exact solve then answers every query.

channels.py encodes the cells, refiner.py sets the kernel from the evidence of evidence.py, and heads.py turns the
last solve into a distribution. No gradient step is taken on the table.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from pfnbench.models.base import PFN
from pfnbench.models.distributions import Classes, NormalMixture, Predictive, Rescaled
from pfnbench.models.kernel.channels import Channels, Kind, matrix_power
from pfnbench.models.kernel.evidence import Evidence, gradient_outer_product, weigh
from pfnbench.models.kernel.gram import BLOCK_ROWS, Kernel, Moments, Rows, factorise, predict
from pfnbench.models.kernel.heads import ClassHead, RegressionHead
from pfnbench.models.kernel.refiner import Belief, Refiner
from pfnbench.models.kernel.targets import ClassTargets, RegressionTargets, Targets
from pfnbench.models.registry import ARCHITECTURES
from pfnbench.models.scaling import Scaler
from pfnbench.priors.base import Context, Domain

HELD_OUT_ROWS = 2000
FLOAT64_ROWS = 1500


def row_keys(values: Tensor) -> Tensor:
    """A hash of each row's contents, in exact integer arithmetic."""
    bits = (values.double().nan_to_num(1.2345e300) + 0.0).contiguous().view(torch.int64)
    mixed = (bits ^ (bits >> 31)) + torch.arange(1, bits.shape[1] + 1, device=bits.device) * 0x632BE59BD9B4E019
    for multiplier in (0x2545F4914F6CDD1D, 0x5851F42D4C957F2D):
        mixed = mixed * multiplier
        mixed = mixed ^ (mixed >> 29)
    return mixed.sum(1)


@dataclass(frozen=True)
class Solved:
    """One table and target, ready for queries."""

    channels: Channels
    steering: Tensor
    rows: Rows
    targets: Targets
    kernel: Kernel
    factor: Tensor
    coefficients: Tensor
    held_out: Moments
    table: Tensor


@ARCHITECTURES.register("kernel")
class KernelPFN(PFN):
    """`without` removes parts for ablations: any of steps, steering, whitening, rough, warp, reweighting."""

    max_features = 2_000
    max_classes = None

    def __init__(
        self,
        domain: Domain,
        width: int = 64,
        steps: int = 12,
        rounds: int = 6,
        refine_rows: int = 2000,
        growth: float = 0.8,
        without: tuple[str, ...] = (),
    ) -> None:
        super().__init__(domain)
        self.steps, self.rounds, self.refine_rows, self.without = steps, rounds, refine_rows, without
        self.growth = growth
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
        dtype = self.dtype
        # Ordered by content, any leading rows are a random sample that does not depend on the order given.
        order = y.argsort(stable=True)
        key = row_keys(x)
        order = order[key[order].argsort(stable=True)]
        x, y, key = x[order], y[order], key[order]
        targets = ClassTargets(y.long(), classes, dtype) if classes else RegressionTargets(y.to(dtype))
        if "warp" in self.without:
            targets.choose = lambda p: None
        channels = Channels(x, categorical, self.steps, dtype)
        belief, steering, held_out = self._refine(channels, x, key, targets, categorical)

        kernel, rows = self._kernel(belief, channels), Rows(channels(x, steering), key)
        head = self.class_head if classes else self.regression_head
        columns, noise_factor = head.reweight(targets, held_out, belief.table)
        if "reweighting" in self.without:
            columns, noise_factor = (
                targets.columns if classes else torch.cat([targets.columns, targets.y[:, None]], 1),
                noise_factor * 0 + 1,
            )
        noise = (kernel.noise + targets.extra_noise) * noise_factor
        factor = factorise(kernel.to(torch.float32).lower_triangle(rows.to(torch.float32)), noise.float())
        coefficients = torch.cholesky_solve(columns.float(), factor).to(dtype)

        # The factor's last block gives the last rows' leave-one-out predictions without a full inverse.
        last = slice(-HELD_OUT_ROWS, None)
        variance = torch.cholesky_inverse(factor[last, last]).diagonal().reciprocal().to(dtype)
        mean = columns[last] - coefficients[last] * variance[:, None]
        held_out = Moments(mean, (variance - noise[last]).relu() + kernel.noise)
        factor = factor.to(dtype) if len(x) <= FLOAT64_ROWS else factor
        return Solved(channels, steering, rows, targets, kernel, factor, coefficients, held_out, belief.table)

    def _kernel(self, belief: Belief, channels: Channels) -> Kernel:
        log_weights = belief.log_weights
        for name, kind in (("steps", Kind.STEP), ("steering", Kind.STEERED), ("whitening", Kind.WHITENED)):
            if name in self.without:
                log_weights = log_weights.masked_fill((channels.layout.kind == kind)[:, None], -25)
        return Kernel.from_logs(log_weights, belief.log_scalars)

    def _schedule(self, rows: int) -> list[int]:
        """How many rows each round reads. Training varies the rounds, so that the network learns to converge."""
        rounds = int(torch.randint(max(1, self.rounds // 2), self.rounds + 1, ())) if self.training else self.rounds
        return [
            min(rows, max(200, round(min(rows, self.refine_rows) * self.growth**left)))
            for left in reversed(range(rounds))
        ]

    def _refine(
        self, channels: Channels, x: Tensor, key: Tensor, targets: Targets, categorical: Tensor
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

        schedule = self._schedule(len(x))
        for index, count in enumerate(schedule):
            with torch.no_grad():
                kernel = self._kernel(belief, channels).to(torch.float32)
            evidence = weigh(kernel, rows[:count], targets)
            belief = self.refiner(belief, evidence, channels.layout.column, count)
            last = index == len(schedule) - 1
            if last or targets.classes:
                held_out = self._held_out(kernel, rows if last else rows[: schedule[index + 1]], evidence, self.dtype)
            if isinstance(targets, ClassTargets):
                targets.revise(held_out)
            if not last and numeric and "steering" not in self.without:
                jacobian[:numeric] = steering
                outer = gradient_outer_product(kernel, rows[:count], evidence, jacobian)
                steering = matrix_power(outer / (outer.trace() + 1e-30), 0.5, ridge=1e-6)
                steering *= (numeric / (steering * (channels.correlation.float() @ steering)).sum()).sqrt()
                rows.channels[:, :numeric] = z @ steering
        return belief, steering, held_out

    @staticmethod
    def _held_out(kernel: Kernel, rows: Rows, evidence: Evidence, dtype: torch.dtype) -> Moments:
        count = len(evidence.factor)
        moments = [(evidence.held_out_mean, evidence.held_out_variance)]
        for start in range(count, len(rows), BLOCK_ROWS):
            block = rows[start : start + BLOCK_ROWS]
            cross = kernel.parts(block, rows[:count]).total
            moments.append(predict(kernel, evidence.factor, evidence.coefficients, cross, block))
        return Moments(*(torch.cat(parts).to(dtype) for parts in zip(*moments, strict=True)))

    def _answer(self, solved: Solved, x: Tensor) -> Classes | NormalMixture:
        rows = Rows(solved.channels(x, solved.steering), row_keys(x))
        parts = solved.kernel.parts(rows, solved.rows)
        query = Moments(*predict(solved.kernel, solved.factor, solved.coefficients, parts.total, rows))
        head = self.class_head if solved.targets.classes else self.regression_head
        return head(solved.targets, query, solved.held_out, parts.rough_distance[:, -HELD_OUT_ROWS:], solved.table)
