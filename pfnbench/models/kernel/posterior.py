"""The last solve, which takes every row at once, and its answers to queries."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pfnbench.models.distributions import Classes, NormalMixture
from pfnbench.models.kernel.algebra import factorise, solve
from pfnbench.models.kernel.channels import Channels
from pfnbench.models.kernel.completion import complete
from pfnbench.models.kernel.gram import Moments, Points, predict
from pfnbench.models.kernel.heads import ClassHead, RegressionHead, TrackRecord
from pfnbench.models.kernel.held_out import leave_out
from pfnbench.models.kernel.rounds import Refined, steered
from pfnbench.models.kernel.table import Table
from pfnbench.models.kernel.targets import RegressionTargets
from pfnbench.models.kernel.warp import Warp

# Up to this many rows the factor is kept in float64, in which an answer is the same in any batch.
FLOAT64_ROWS = 1500
# Completions are answered in chunks of about this many pairs of one with a context row, or with a channel.
CHUNK_PAIRS = 2_000_000


@dataclass(frozen=True)
class Posterior:
    """One table and target, ready for queries."""

    table: Table
    channels: Channels
    refined: Refined
    head: ClassHead | RegressionHead
    points: Points
    factor: Tensor
    coefficients: Tensor
    # A query that copies a context row is like a row left out alone. A new one is like a row left out with its copies,
    # which would otherwise make it look far too easy. Without copies in the context, these are one record.
    record_for_copies: TrackRecord
    record_for_new_rows: TrackRecord

    @classmethod
    def fit(
        cls,
        table: Table,
        channels: Channels,
        refined: Refined,
        head: ClassHead | RegressionHead,
        reweighting: bool,
        record_rows: int,
    ) -> "Posterior":
        kernel, targets, dtype = refined.kernel, refined.targets, channels.dtype
        columns, noise_factor = head.reweight(targets, refined.held_out, refined.table_state, float(reweighting))  # type: ignore[arg-type]
        noise = kernel.row_noise(targets.extra_noise, table.weight) * noise_factor
        points = kernel.place(steered(channels.context, refined.steering))
        factor, jitter = factorise(
            lambda: kernel.to(torch.float32).lower_triangle(points.to(torch.float32)), noise.float()
        )
        coefficients = solve(factor, columns.float()).to(dtype)

        last = slice(-record_rows, None)
        shares, misfit = table.weight[last] / table.weight[last].sum(), targets.misfit(coefficients)
        records = [
            TrackRecord(
                Moments(latent.mean, latent.variance + kernel.noise), shares, misfit, refined.overfitting.clear_optimism
            )
            for latent in leave_out(
                factor[last, last], coefficients[last], columns[last], noise[last] + jitter, points.key[last]
            )
        ]
        factor = factor.to(dtype) if len(factor) <= FLOAT64_ROWS else factor
        return cls(table, channels, refined, head, points, factor, coefficients, records[0], records[-1])

    @property
    def warp(self) -> Warp:
        assert isinstance(self.refined.targets, RegressionTargets)
        return self.refined.targets.warp

    def classify(self, x: Tensor, donors: int) -> Classes:
        x = x[:, self.table.columns]
        completions = complete(self.channels, self.table.x, x, donors)
        (logits,) = self._answer(completions.x, x[completions.query])
        return Classes(completions.weighted(logits).logsumexp(1))

    def regress(self, x: Tensor, donors: int) -> NormalMixture:
        """A mixture in warped y."""
        x = x[:, self.table.columns]
        completions = complete(self.channels, self.table.x, x, donors)
        logits, means, stds = self._answer(completions.x, x[completions.query])
        return NormalMixture(
            completions.weighted(logits).flatten(1),
            completions.by_query(means, 0.0).flatten(1),
            completions.by_query(stds, 1.0).flatten(1),
        )

    def _answer(self, x: Tensor, recorded: Tensor) -> list[Tensor]:
        """The parameters of the head's distribution for each complete row."""
        size = max(64, CHUNK_PAIRS // max(len(self.factor), len(self.channels.layout.kind)))
        answers, places = [], []
        for chunk in torch.arange(len(x), device=x.device).split(size):
            points = self.refined.kernel.place(self.channels(x[chunk], recorded[chunk], self.refined.steering))
            is_copy = torch.isin(points.key, self.points.key) & (self.record_for_copies is not self.record_for_new_rows)
            for chosen, record in ((is_copy, self.record_for_copies), (~is_copy, self.record_for_new_rows)):
                if chosen.any():
                    answers.append(self._read(points[chosen], record))
                    places.append(chunk[chosen])
        order = torch.cat(places).argsort()
        return [torch.cat(parts)[order] for parts in zip(*answers, strict=True)]

    def _read(self, points: Points, record: TrackRecord) -> tuple[Tensor, ...]:
        kernel = self.refined.kernel
        parts = kernel.parts(points, self.points)
        query = predict(kernel, self.factor, self.coefficients, parts.total, points)
        distance = parts.rough_distance[:, -len(record.shares) :]
        answer = self.head(self.refined.targets, query, record, distance, self.refined.table_state)
        return (answer.logits,) if isinstance(answer, Classes) else (answer.logits, answer.means, answer.stds)
