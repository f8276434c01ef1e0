"""A long table's last solve: the broad fit of broad.py, plus the remainder of remainder.py."""

import math
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from pfnbench.models.kernel.gram import ADDITIVE, Moments, Points
from pfnbench.models.kernel.heads import TrackRecord
from pfnbench.models.kernel.long.broad import BroadFit, Effects, weighted_gram
from pfnbench.models.kernel.long.cover import Cover, Embedding
from pfnbench.models.kernel.long.landmarks import Landmarks
from pfnbench.models.kernel.long.levels import NO_LEVEL, Levels
from pfnbench.models.kernel.long.remainder import Remainder
from pfnbench.models.kernel.parallel import in_parallel
from pfnbench.models.kernel.problem import Problem
from pfnbench.models.kernel.progress import shown
from pfnbench.models.kernel.rows import Rows
from pfnbench.models.kernel.targets import Targets

# A table has this many landmarks for the square root of its rows, up to a limit.
LANDMARKS_PER_ROOT, MOST_LANDMARKS = 6, 800
CORE_ROWS, NEIGHBOURHOOD_ROWS = 450, 800
ENCODED_ROWS = 512
# Passes of expectation propagation through the broad fit, where the rounds read only a sample.
BROAD_PASSES = 2
RECORD_ROWS, RECORD_NEIGHBOURHOODS = 4000, 128
# Queries attend to this many rows of the track record.
ATTENDED_ROWS = 1200
# Solved neighbourhoods are kept up to this size, for all outputs together. Others are solved again for each batch.
KEPT_BYTES = 1e9


def _combined(broad: Moments, weights_variance: Tensor, local: Moments, unexplained: Tensor) -> Moments:
    """Neighbours that settle a row's remainder, such as its copies, make up for the broad weights' error as well."""
    unsettled = (local.variance / (unexplained + 1e-9)).clamp(max=1)
    return Moments(broad.mean + local.mean, broad.variance + unsettled * weights_variance + local.variance)


class LongSolution:
    """Answers queries as `ExactSolution` does."""

    query_width = MOST_LANDMARKS + NEIGHBOURHOOD_ROWS + ATTENDED_ROWS

    def __init__(self, problem: Problem, outputs: int) -> None:
        self.problem, sample = problem, problem.context_rows(problem.channels.sample[: 3 * MOST_LANDMARKS])
        # The broad fit has an effect for each rare category, in place of the kernel's.
        kernel, level_columns = problem.refined.kernel.to(torch.float32), len(problem.channels.with_rare_levels)
        weights = kernel.weights.clone()
        weights[ADDITIVE, sample.dense.shape[1] :][:level_columns] = 0
        self.kernel = replace(kernel, weights=weights)
        count = min(MOST_LANDMARKS, round(LANDMARKS_PER_ROOT * len(problem.table.y) ** 0.5))
        self.landmarks = Landmarks.choose(self.kernel, self.kernel.place(sample), count)
        self.embedding = Embedding.fit(self.kernel, sample, level_columns)

        self.features, unexplained, projected, codes, self.keys = self._encode_context(level_columns)
        self.levels = Levels.of(codes)
        levels, covariances = self.levels(codes), self.landmarks.level_covariances(level_columns)
        self.unknown_effects = [Effects.unknown(*own) for own in zip(self.levels.counts, covariances, strict=True)]
        self.cover = Cover.build(self.embedding(projected, levels), CORE_ROWS, NEIGHBOURHOOD_ROWS)
        self.recorded = self._record_rows()

        # The effects take over what rows of one level share in the remainder.
        remainder = (unexplained - (levels != NO_LEVEL).to(unexplained) @ unexplained.new_tensor(covariances)).relu()
        targets, held_out = self._read_every_row(levels, remainder)
        columns, precision = self._broad_readings(targets, held_out, slice(None), remainder)
        gram = weighted_gram(self.features, precision)
        self.broad = BroadFit.fit(self.features, levels, self.unknown_effects, columns, precision, gram)
        # A row's track record must come from a broad fit that has not seen it.
        gram = gram - weighted_gram(self.features[self.recorded], precision[self.recorded])
        blind = BroadFit.fit(self.features, levels, self.unknown_effects, columns, precision * ~self.recorded, gram)

        fitted = (self.features, self.broad.context, targets)
        self.remainder = Remainder(problem, self.kernel, self.cover, *fitted, self.recorded, KEPT_BYTES / outputs)
        self.records = self._track_records(blind, unexplained)
        self.record_points = self.kernel.place(problem.context_rows(self.records[0].rows[-ATTENDED_ROWS:]))

    def _encode_context(self, level_columns: int) -> list[Tensor]:
        """Each row's features, the variance that they leave, its projection, its rare categories and its key. The
        channels of all rows would not fit in memory."""
        weight, inverse_factor = self.problem.table.weight, self.landmarks.inverse_factor
        features = inverse_factor.new_empty(len(weight), len(inverse_factor))

        def encode(index: Tensor) -> tuple[Tensor, ...]:
            rows = self.problem.context_rows(index)
            points = self.kernel.place(rows)
            own = self.landmarks(points)
            features.index_copy_(0, index, own)
            unexplained = self._unexplained(points, own)
            return unexplained, rows.dense @ self.embedding.projection, rows.codes[:, :level_columns], rows.key

        chunks = torch.arange(len(weight), device=weight.device).split(ENCODED_ROWS)
        encoded = shown(in_parallel(encode, chunks), len(chunks), "Reading every row", len(weight))
        return [features, *(torch.cat(parts) for parts in zip(*encoded, strict=True))]

    def _unexplained(self, points: Points, features: Tensor) -> Tensor:
        return (self.kernel.prior_variance(points) - torch.linalg.vecdot(features, features)).relu()

    def _record_rows(self) -> Tensor:
        """[rows]: the last rows of some evenly spread neighbourhoods. They had the least say in the kernel."""
        home = self.cover.home
        eligible = home % math.ceil(len(self.cover.members) / RECORD_NEIGHBOURHOODS) == 0
        return eligible & (eligible.sum() - eligible.cumsum(0) < min(RECORD_ROWS, len(home) // 4))

    def _broad_readings(
        self, targets: Targets, held_out: Moments, rows: Tensor | slice, remainder: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Columns and precisions. To the broad fit, the local remainder is noise."""
        columns, noise = self.problem.readings(targets, held_out, rows)
        return columns.float(), (noise.float() + remainder[rows]).reciprocal()

    def _read_every_row(self, levels: Tensor, remainder: Tensor) -> tuple[Targets, Moments]:
        """The targets of all rows, and each one's prediction from the others."""
        problem, sample = self.problem, self.problem.channels.sample
        targets, held_out = problem.refined.targets, problem.refined.held_out
        if len(sample) == len(levels):
            return targets, held_out
        rows: Tensor | slice = sample
        for _ in range(BROAD_PASSES if targets.classes else 1):
            columns, precision = self._broad_readings(targets, held_out, rows, remainder)
            features = self.features[rows]
            gram = weighted_gram(features, precision)
            fit = BroadFit.fit(features, levels[rows], self.unknown_effects, columns, precision, gram)
            broad = fit.at(self.features, levels) if rows is sample else fit.context
            held_out = Moments(broad.mean, broad.variance + remainder + self.kernel.noise).to(held_out.mean.dtype)
            targets, rows = problem.revised(problem.targets, held_out), slice(None)
        return targets, held_out

    def _track_records(self, blind: BroadFit, unexplained: Tensor) -> list[TrackRecord]:
        leave_out = partial(self.remainder.leave_out_recorded_rows, blind.context.mean)
        homes = self.cover.home[self.recorded].unique().tolist()
        found = shown(in_parallel(leave_out, homes), len(homes), "Calibrating", len(self.features))
        rows, means, variances, misfits = (torch.cat(parts) for parts in zip(*found, strict=True))
        rows, order = rows.sort()
        broad, means, variances = blind.context[rows], means[order], variances[order]
        of_weights = self.broad.weights_variance(self.features[rows])
        latents = [
            _combined(broad, of_weights, Moments(means[:, way], variances[:, way]), unexplained[rows]) for way in (0, 1)
        ]
        has_copies = not torch.equal(*variances.T)
        return [self.problem.track_record(rows, latent, misfits.mean()) for latent in latents[: 1 + has_copies]]

    def route(self, rows: Rows) -> Tensor:
        """[rows]: each query's neighbourhood."""
        return self.cover.route(self.embedding(rows.dense @ self.embedding.projection, self.levels(rows.codes)))

    def predict(self, rows: Rows) -> tuple[Moments, Tensor]:
        points = self.kernel.place(rows)
        features = self.landmarks(points)
        broad, unexplained = self.broad.at(features, self.levels(rows.codes)), self._unexplained(points, features)
        local = self.remainder.predict(points, features, unexplained, self.route(rows))
        latent = _combined(broad, self.broad.weights_variance(features), local, unexplained)
        distance = self.kernel.rough_distance(points, self.record_points)
        return Moments(latent.mean, latent.variance + self.kernel.noise), distance
