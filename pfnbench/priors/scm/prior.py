"""Tables from random structural causal models."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

from pfnbench.priors.base import Batch, Domain
from pfnbench.priors.draws import Draws, standardise
from pfnbench.priors.scm import recording, splits, targets
from pfnbench.priors.scm.deep import deep_graph, has_signal
from pfnbench.priors.scm.graph import propagate, sample_groups

# Graphs are run on at least this many rows, so that a tiny table is a sample of a population, not its own scale.
MIN_POPULATION = 64
WIDE_ROWS, WIDE_FEATURES = (25, 200), (60, 1500)
# The shares of the sorts of table that a run of format version 1 may not name, and then did not draw.
FORMAT_1_SETTINGS = dict.fromkeys(
    (
        *("mixtures", "interactions", "deep", "wide", "coarse", "faint"),
        *("noise_free", "amounts", "disguised", "query_gaps", "trends"),
    ),
    0.0,
)


@dataclass(frozen=True)
class SCMPrior:
    """Tables for classification and regression, from random causal graphs with messy recording.

    `rows` and `features` are ranges, and the `tables` of a batch share one size, kind and number of classes. The
    settings from `classification` on are shares of the tables; conf/prior/scm.yaml says what each sort is.

    Example:
        batch = SCMPrior(rows=(100, 200)).sample(torch.Generator().manual_seed(0))
    """

    rows: Sequence[int] = (50, 1000)
    features: Sequence[int] = (2, 100)
    sizes: Literal["log_uniform", "paper"] = "log_uniform"
    max_cells: int = 16_000
    queries: int = 192
    tables: int = 1
    max_classes: int = 10
    classification: float = 0.5
    tiny: float = 0.05
    irrelevant: float = 0.2
    outliers: float = 0.12
    missing: float = 0.2
    duplicates: float = 0.06
    shifted: float = 0.03
    mixtures: float = 0.0
    interactions: float = 0.0
    deep: float = 0.0
    wide: float = 0.0
    coarse: float = 0.0
    faint: float = 0.0
    noise_free: float = 0.0
    amounts: float = 0.0
    disguised: float = 0.0
    query_gaps: float = 0.0
    trends: float = 0.0

    def __post_init__(self) -> None:
        for name in ("rows", "features"):
            bounds = getattr(self, name)
            if not isinstance(bounds, Sequence) or len(bounds) != 2 or not 1 <= bounds[0] <= bounds[1]:
                raise ValueError(f"The scm prior's {name} is a range, such as [2,100]; got {bounds}.")

    @property
    def domain(self) -> Domain:
        classes = self.max_classes if self.classification > 0 else 0
        features = max(self.features[1], WIDE_FEATURES[1] if self.wide else 0)
        return Domain(features, regression=self.classification < 1, max_classes=classes, missing=True)

    def sample(self, generator: torch.Generator) -> Batch:
        draws = Draws(generator)
        rows, features = self._size(draws)
        return self._batch(draws, rows, features, [self._classes(draws)] * self.tables)

    def _classes(self, draws: Draws) -> int:
        if not draws.chance(self.classification):
            return 0
        return 2 if draws.chance(0.55) else draws.log_int(min(3, self.max_classes), self.max_classes)

    def _batch(self, draws: Draws, rows: int, features: int, classes: Sequence[int]) -> Batch:
        """A table for each number of classes."""
        made = [self._table(draws, rows, features, count) for count in classes]
        x, y, categorical = zip(*made, strict=True)
        y_column = torch.stack([one.float() for one in y])[..., None]
        return Batch.split(torch.stack(x), y_column, rows, max(classes), torch.stack(categorical))

    def _size(self, draws: Draws) -> tuple[int, int]:
        if draws.chance(self.wide):
            return draws.log_int(*WIDE_ROWS), draws.log_int(*WIDE_FEATURES)
        low, high = self.features
        if self.sizes == "paper":
            rows, features = draws.count(self.rows), low + round(draws.betavariate(0.95, 8) * (high - low))
        else:
            # The mean of two log-uniform draws favours the middling widths of real tables.
            rows = draws.log_int(*self.rows)
            features = round((draws.log_int(low, high) * draws.log_int(low, high)) ** 0.5)
            features = features if draws.chance(0.7) else draws.log_int(low, high)
        if draws.chance(self.tiny):
            rows = draws.log_int(4, max(4, self.rows[0]))
        return max(4, min(rows, self.max_cells // features)), features

    def _table(self, draws: Draws, rows: int, features: int, classes: int) -> tuple[Tensor, Tensor, Tensor]:
        total = rows + self.queries
        while True:
            x, y, categorical = self._population(draws, max(total, MIN_POPULATION), features, classes)
            if draws.chance(self.duplicates):
                order = splits.copied_order(draws, rows, total)
                x = splits.disguise_copies(draws, x[order], categorical) if draws.chance(self.disguised) else x[order]
            else:
                order = splits.shifted_order(draws, x[:total]) if draws.chance(self.shifted) else torch.arange(total)
                x = x[order]
            y = y[order]
            # A context with one value of y has no scale, and nothing to learn from.
            if y[:rows].float().std() > 1e-3:
                break
        if not classes and not categorical[0] and draws.chance(self.trends):
            x, y = splits.add_trend(draws, x, y, rows)
        return splits.blank_queries(draws, x, rows) if draws.chance(self.query_gaps) else x, y, categorical

    def _population(self, draws: Draws, rows: int, features: int, classes: int) -> tuple[Tensor, Tensor, Tensor]:
        # Few of very many columns matter, and often not much.
        very_wide = features > self.features[1]
        irrelevant = int(features * draws.uniform(0.1, 0.92)) if draws.chance(self.irrelevant) else 0
        irrelevant = features - draws.log_int(1, 30) if very_wide and draws.chance(0.6) else irrelevant
        faint = draws.chance(self.faint) or (very_wide and draws.chance(0.3))
        sample = self._deep if draws.chance(self.deep) else self._shallow
        x, y, categorical = sample(draws, sample_groups(draws, rows), features - irrelevant, classes, faint)
        if classes:
            y = draws.permutation(classes)[targets.mislabel(draws, y) if draws.chance(0.12) else y]

        if draws.chance(self.coarse):
            x = torch.where(categorical, x, recording.coarsen(draws, x))
        x, categorical = recording.add_irrelevant(draws, x, categorical, irrelevant)
        numbers = recording.warp(draws, x)
        if draws.chance(self.outliers):
            numbers = recording.add_outliers(draws, numbers)
        x = torch.where(categorical, x, numbers)
        if draws.chance(self.missing):
            x = recording.add_missing(draws, x)
        columns = draws.permutation(features)
        return x[:, columns], y, categorical[columns]

    def _label(self, draws: Draws, score: Tensor, classes: int, faint: bool) -> Tensor:
        if faint:
            score = standardise(score + draws.log_uniform(1, 8) * draws.normal(*score.shape))
        if classes:
            return targets.class_labels(draws, score, classes)
        return (targets.amounts if draws.chance(self.amounts) else targets.regression_target)(draws, score)

    def _deep(
        self, draws: Draws, group: Tensor, features: int, classes: int, faint: bool
    ) -> tuple[Tensor, Tensor, Tensor]:
        label = partial(self._label, draws, classes=classes, faint=faint)
        while True:
            recorded, score, y = deep_graph(draws, group, features, _score_width(draws, classes), label)
            if has_signal(recorded.effect, score) or draws.chance(0.1):
                return recorded.reading, y, recorded.categorical

    def _shallow(
        self, draws: Draws, group: Tensor, features: int, classes: int, faint: bool
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The label is a cause of the graph's first node, one of its variables, or a child of them."""
        rows, cause = len(group), None
        if classes and not faint and draws.chance(0.3):
            clusters = classes * draws.log_int(1, 4)
            cluster = draws.weighted((draws.normal(clusters) * draws.uniform(0, 1.2)).exp(), rows)
            cause, y = functional.one_hot(cluster, clusters).float(), cluster % classes
        graph = propagate(draws, group, features, cause)
        shuffled = draws.permutation(graph.effect.shape[1])
        picked, hidden = shuffled[:features], shuffled[features:]

        if cause is None:
            width = _score_width(draws, classes)
            if width == 1 and len(hidden) and draws.chance(0.2):
                score = graph.effect[:, hidden[:1]] + draws.normal(rows, 1) * draws.log_uniform(0.03, 0.5)
            else:
                signal = targets.mixed_signal if draws.chance(self.mixtures) else targets.layered_signal
                signal = targets.pure_interaction if draws.chance(self.interactions) else signal
                exact = draws.chance(self.noise_free)
                all_recorded = signal is not targets.layered_signal or exact or draws.chance(0.7)
                parents = graph.effect[:, picked if all_recorded else shuffled]
                score = signal(draws, parents, width)
                score = score if exact else targets.add_noise(draws, score, parents, group)
            y = self._label(draws, score, classes, faint)
        return graph.reading[:, picked], y, graph.categorical[picked]


def _score_width(draws: Draws, classes: int) -> int:
    """Several classes are the largest of a score each, or ordered bands of one score."""
    return classes if classes > 2 and draws.chance(0.6) else 1
