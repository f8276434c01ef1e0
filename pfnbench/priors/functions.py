"""What the priors over functions on the unit cube share: sizes, inputs and scale."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from pfnbench.priors.base import Batch, Domain
from pfnbench.priors.draws import Draws, Range, largest, standardise


@dataclass(frozen=True)
class FunctionPrior(ABC):
    """The base of a prior over functions on the unit cube. A setting given as a pair is a range to sample from.

    Args:
        features, rows, queries, tables: The sizes of a batch. `rows` counts the context's.
        outputs: The functions that are drawn for each x.
        signal_variance, noise_variance: Of the function, and of the noise on y.
        correlated: The share of batches whose inputs follow a few common factors instead of filling the cube.
        scaling: That of the prior's `Domain`.

    Example:
        class Sums(FunctionPrior):
            def sample(self, generator):
                draws = Draws(generator)
                x, rows = self.inputs(draws)
                return self.observe(draws, x, x.sum(-1, keepdim=True), rows)
    """

    features: int | Sequence[int] = 1
    rows: int | Sequence[int] = 80
    queries: int = 100
    tables: int = 8
    outputs: int = 1
    signal_variance: float = 0.01
    noise_variance: Range = 1e-4
    correlated: float = 0.0
    scaling: Literal["fixed", "context"] = "fixed"

    def __post_init__(self) -> None:
        for name in ("features", "rows", "queries", "tables", "outputs", "signal_variance", "noise_variance"):
            value = getattr(self, name)
            numbers = value if isinstance(value, list | tuple) else [value]
            if not all(isinstance(number, int | float) and number > 0 for number in numbers):
                raise ValueError(f"The prior's {name} must be positive; got {value!r}.")

    @property
    def domain(self) -> Domain:
        scaling = "context" if isinstance(self.features, Sequence) else self.scaling
        return Domain(largest(self.features), scaling=scaling, y_scale=self.signal_variance**0.5)

    @abstractmethod
    def sample(self, generator: torch.Generator) -> Batch: ...

    def inputs(self, draws: Draws) -> tuple[Tensor, int]:
        """x in float64, and how many of its rows are context."""
        rows, features = draws.count(self.rows), draws.count(self.features)
        x = draws.unit(self.tables, rows + self.queries, features)
        if draws.chance(self.correlated):
            factors = draws.log_int(1, 4)
            loadings = draws.normal(self.tables, factors, features) * draws.random() + draws.normal(
                self.tables, factors, 1
            )
            shared = standardise((draws.unit(self.tables, x.shape[1], factors) - 0.5) @ loadings)
            x = 0.5 + standardise(shared + standardise(x) * draws.log_uniform(0.1, 1.5)) / 12**0.5
        return x.double(), rows

    def observe(self, draws: Draws, x: Tensor, unit_function: Tensor, rows: int) -> Batch:
        noise = draws.normal(*unit_function.shape) * draws.scale(self.noise_variance) ** 0.5
        return Batch.split(x, unit_function * self.signal_variance**0.5 + noise, rows)
