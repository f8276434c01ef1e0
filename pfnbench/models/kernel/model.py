"""The kernel PFN: a network reads a table and sets a kernel; one solve then answers every query.

table.py orders the context and channels.py encodes its cells. In each of the rounds (rounds.py), refiner.py moves the
kernel by the evidence of evidence.py. The last solve takes all rows, in exact.py or, for a long table, in long/.
posterior.py and heads/ turn it into a distribution. A numeric target's point masses get solves of their own
(outputs.py). No gradient step is taken on the table.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from pfnbench.models.base import PFN
from pfnbench.models.distributions import Classes, Independent, Predictive
from pfnbench.models.kernel.channels import Channels
from pfnbench.models.kernel.exact import ExactSolution
from pfnbench.models.kernel.heads import ClassHead, RegressionHead
from pfnbench.models.kernel.long import LongSolution
from pfnbench.models.kernel.migration import FORMAT_1_SETTINGS, migrate_weights
from pfnbench.models.kernel.outputs import Output, fit_output
from pfnbench.models.kernel.parallel import in_parallel
from pfnbench.models.kernel.posterior import Posterior
from pfnbench.models.kernel.problem import Problem
from pfnbench.models.kernel.refiner import Refiner
from pfnbench.models.kernel.rounds import CHANNEL_PARTS, refine
from pfnbench.models.kernel.schedule import USUAL_ROWS, Schedule, sample_rows
from pfnbench.models.kernel.table import Table
from pfnbench.models.kernel.targets import ClassTargets, RegressionTargets, Targets
from pfnbench.models.registry import ARCHITECTURES
from pfnbench.priors.base import Context, Domain

REMOVABLE = (*CHANNEL_PARTS, "warp", "propagation", "reweighting")
# Rows that lend values to a query's gap. With 38, the 5% and 95% quantiles of their answers cover 90%.
DONORS, TRAINING_DONORS = 38, 4
# A table of several blocks has evidence for a sharper kernel than the usual rounds reach, so it gets so many more.
LONG_TABLE_ROUNDS = 2
# A shorter one gets up to so many while they help, as they do where steering has directions to find.
OPTIONAL_ROUNDS = 5
# Blocks shrink to keep a round within so many pairs of rows, but not below this size.
ROUND_PAIRS, LONG_BLOCK_ROWS = 6_000_000, 700
# Rows whose held-out errors calibrate the head.
RECORD_ROWS, TRAINING_RECORD_ROWS = 3200, 700
# Past the first, the last solve is approximate. Past the second, the rounds read a sample.
EXACT_ROWS, SAMPLE_ROWS = 5000, 16_000
BATCH_CELLS = 2_500_000


@ARCHITECTURES.register("kernel")
class KernelPFN(PFN):
    """An amortised Gaussian process, for classes and numbers, with categories, gaps and row weights.

    Args:
        domain: The tables that the prior makes.
        width: Of the network's hidden states.
        rounds: Of reading the evidence and moving the kernel. Training runs from half of them to all, and prediction
            three quarters.
        refine_rows: The most rows that one solve of a round takes. Longer tables are read in blocks of neighbours.
        without: Parts to remove, for ablations: any of `REMOVABLE`.
        round_ratio: A round's rows, as a share of the next round's.

    Example:
        model = KernelPFN(prior.domain)
        distribution = model(batch.context, batch.x_query)  # shaped [tables, queries, outputs]
    """

    max_rows = 1_000_000
    max_cells = 50_000_000
    max_rows_by_classes = 30_000_000
    max_rows_by_outputs = 2_000_000
    max_features = 2_000
    max_classes = None
    inference_mode = True
    takes_weights = True

    def __init__(
        self,
        domain: Domain,
        width: int = 64,
        rounds: int = 8,
        refine_rows: int = 1500,
        without: Sequence[str] = (),
        round_ratio: float = 0.7,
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

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"format_version": 2}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle without a version is of version 1, and its network is rebuilt as today's."""
        super().__setstate__(state)
        if vars(self).pop("format_version", 1) == 1:
            weights, width = migrate_weights(self.state_dict()), self.class_head.describe.in_features
            ratio = state.get("round_ratio", FORMAT_1_SETTINGS["round_ratio"])
            with torch.random.fork_rng(devices=[]):
                KernelPFN.__init__(self, self.domain, width, self.rounds, self.refine_rows, self.without, ratio)
            self.load_state_dict(weights, assign=True)
            self.train(state["training"])

    def encode(self, context: Context) -> list[Posterior | list[Output]]:
        """For each table, its posterior over classes, or a fit for each output."""
        tables = zip(
            context.x.double(), context.y.double(), context.row_weights(), context.categorical_mask(), strict=True
        )
        return [
            self._solve(x, y[:, 0], weight, categorical, context.classes)
            if context.classes
            else self._fit_outputs(x, y, weight, categorical)
            for x, y, weight, categorical in tables
        ]

    def answer(self, state: list[Posterior | list[Output]], x: Tensor) -> Predictive:
        donors, logits, densities = TRAINING_DONORS if self.training else DONORS, [], []
        for fitted, rows in zip(state, x.double(), strict=True):
            if isinstance(fitted, Posterior):
                logits.append(fitted.classify(rows, donors).logits)
            else:
                densities.append([output.answer(rows, donors) for output in fitted])
        return Classes(torch.stack(logits)) if logits else Independent(densities)

    def queries_at_once(self, context: Context) -> int:
        """A long table's neighbourhoods are too many to keep, so each batch of queries should be large."""
        _, rows, features = context.x.shape
        widest = max(features, context.y.shape[-1], context.classes)
        return max(64, min(max(rows // 4, 8192), BATCH_CELLS // widest))

    def _fit_outputs(self, x: Tensor, y: Tensor, weight: Tensor, categorical: Tensor) -> list[Output]:
        """Each output has a kernel of its own. They share the threads, and the memory for neighbourhoods."""

        def solve(rows: Tensor, values: Tensor, floor: float = -torch.inf, classes: int = 0) -> Posterior:
            return self._solve(x[rows], values.double(), weight[rows], categorical, classes, floor, outputs=y.shape[1])

        fit = partial(fit_output, classify=partial(solve, classes=2), regress=solve)
        # A long table's own work is parallel already.
        return list(map(fit, y.T) if self.training or len(x) > EXACT_ROWS else in_parallel(fit, y.unbind(1)))

    def _solve(
        self,
        x: Tensor,
        y: Tensor,
        weight: Tensor,
        categorical: Tensor,
        classes: int,
        floor: float = -torch.inf,
        outputs: int = 1,
    ) -> Posterior:
        table = Table.arrange(x, y, weight.to(self.dtype), categorical, classes)
        targets: Targets = (
            ClassTargets.of(table.y.long(), classes, self.dtype)
            if classes
            else RegressionTargets.of(table.y.to(self.dtype), "warp" not in self.without, floor)
        )
        sample = sample_rows(table, classes, len(x) if self.training else SAMPLE_ROWS)
        is_long = len(x) > EXACT_ROWS and not self.training
        channels = Channels(table, sample, torch.float32 if is_long else self.dtype)
        refined = refine(self.refiner, table, channels, targets[sample], self._schedule(len(sample)), self.without)
        if not self.training:
            refined = replace(refined, kernel=refined.kernel.pruned(channels.context))
        head = self.class_head if classes else self.regression_head
        problem = Problem(table, channels, refined, targets.with_warp(refined.targets.chosen), head, self.without)
        record_rows = TRAINING_RECORD_ROWS if self.training else RECORD_ROWS
        return Posterior(problem, LongSolution(problem, outputs) if is_long else ExactSolution(problem, record_rows))

    def _schedule(self, rows: int) -> Schedule:
        """Training varies the rounds and their growth, so that the network learns to converge. Its tables are short,
        so it also uses smaller blocks, to meet the evidence of several. Prediction takes training's usual schedule."""
        if self.training:
            rounds = int(torch.randint(max(1, self.rounds // 2), self.rounds + 1, ()))
            block_rows = max(2, round(self.refine_rows * (0.25 + 0.5 * float(torch.rand(())))))
            ratio = self.round_ratio ** (1 + 0.6 * float(torch.rand(())))
            return Schedule.growing(rows, rounds, ratio, block_rows)
        rounds = math.ceil(0.75 * self.rounds)
        # Fewer rounds grow faster, from the same first sample.
        ratio = self.round_ratio ** ((self.rounds - 1) / max(1, rounds - 1))
        block_rows = min(self.refine_rows, max(LONG_BLOCK_ROWS, ROUND_PAIRS // rows))
        schedule = Schedule.growing(rows, rounds, ratio, block_rows)
        if rows > self.refine_rows:
            return schedule.extended(LONG_TABLE_ROUNDS, optional=False)
        return schedule.extended(OPTIONAL_ROUNDS if rows > USUAL_ROWS else 0, optional=True)
