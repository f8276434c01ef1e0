"""Tables from random structural causal models."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

from pfnbench.priors.base import Batch, Domain
from pfnbench.priors.draws import Draws, standardise
from pfnbench.priors.scm import recording, targets
from pfnbench.priors.scm.graph import propagate, sample_groups

# Graphs are run on at least this many rows, so that a tiny table is a sample of a population, not its own scale.
MIN_POPULATION = 64


@dataclass(frozen=True)
class SCMPrior:
    """Probabilities are per table. `tables` share one size, kind and number of classes."""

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
    mixtures: float = 0.0  # also that of a run stored without the setting

    def __post_init__(self) -> None:
        for name in ("rows", "features"):
            bounds = getattr(self, name)
            if not isinstance(bounds, Sequence) or len(bounds) != 2 or not 1 <= bounds[0] <= bounds[1]:
                raise ValueError(f"The scm prior's {name} is a range, such as [2,100]; got {bounds}.")

    @property
    def domain(self) -> Domain:
        classes = self.max_classes if self.classification > 0 else 0
        return Domain(self.features[1], regression=self.classification < 1, max_classes=classes, missing=True)

    def sample(self, generator: torch.Generator) -> Batch:
        draws = Draws(generator)
        rows, features = self._size(draws)
        classes = 0
        if draws.chance(self.classification):
            classes = 2 if draws.chance(0.55) else draws.log_int(min(3, self.max_classes), self.max_classes)
        made = [self._table(draws, rows, features, classes) for _ in range(self.tables)]
        x, y, categorical = (torch.stack(parts) for parts in zip(*made, strict=True))
        return Batch.split(x, y[..., None].float(), rows, classes, categorical)

    def _size(self, draws: Draws) -> tuple[int, int]:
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
            order = self._order(draws, x, total, rows)
            # A context with one value of y has no scale, and nothing to learn from.
            if y[order[:rows]].float().std() > 1e-3:
                return x[order], y[order], categorical

    def _order(self, draws: Draws, x: Tensor, total: int, rows: int) -> Tensor:
        """Which rows are recorded: usually each once; sometimes with copies, or with queries beyond the context."""
        if draws.chance(self.duplicates):
            if draws.chance(0.25):
                return torch.cat([torch.arange(rows) // 2, torch.arange(rows, total)])
            return draws.integers(int(total * draws.log_uniform(0.5, 3)) + 2, total).unique(return_inverse=True)[1]
        if draws.chance(self.shifted):
            along = standardise(x[:total, :1].nan_to_num())[:, 0] * draws.choice((-1, 1))
            return (along + draws.normal(total) * draws.log_uniform(0.05, 1)).argsort()
        return torch.arange(total)

    def _population(self, draws: Draws, rows: int, features: int, classes: int) -> tuple[Tensor, Tensor, Tensor]:
        irrelevant = int(features * draws.uniform(0.1, 0.92)) if draws.chance(self.irrelevant) else 0
        informative = features - irrelevant
        cause = None
        if classes and draws.chance(0.3):
            clusters = classes * draws.log_int(1, 4)
            cluster = draws.weighted((draws.normal(clusters) * draws.uniform(0, 1.2)).exp(), rows)
            cause, y = functional.one_hot(cluster, clusters).float(), cluster % classes
        group = sample_groups(draws, rows)
        graph = propagate(draws, group, informative, cause)
        shuffled = draws.permutation(graph.effect.shape[1])
        picked, hidden = shuffled[:informative], shuffled[informative:]

        if cause is None:
            width = classes if classes > 2 and draws.chance(0.6) else 1
            if width == 1 and len(hidden) and draws.chance(0.2):
                # The label lies inside the graph, so some features are its effects.
                score = graph.effect[:, hidden[:1]] + draws.normal(rows, 1) * draws.log_uniform(0.03, 0.5)
            else:
                mixed = self.mixtures > 0 and draws.chance(self.mixtures)
                parents = graph.effect[:, picked if mixed or draws.chance(0.7) else shuffled]
                score = targets.latent_score(draws, parents, group, width, mixed)
            y = targets.class_labels(draws, score, classes) if classes else targets.regression_target(draws, score)
        if classes:
            y = draws.permutation(classes)[targets.mislabel(draws, y) if draws.chance(0.15) else y]

        x, categorical = graph.reading[:, picked], graph.categorical[picked]
        x, categorical = recording.add_irrelevant(draws, x, categorical, irrelevant)
        numbers = recording.warp(draws, x)
        if draws.chance(self.outliers):
            numbers = recording.add_outliers(draws, numbers)
        x = torch.where(categorical, x, numbers)
        if draws.chance(self.missing):
            x = recording.add_missing(draws, x)
        columns = draws.permutation(features)
        return x[:, columns], y, categorical[columns]
