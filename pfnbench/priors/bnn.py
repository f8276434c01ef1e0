"""Bayesian neural networks: functions from multilayer perceptrons with normal weights."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from pfnbench.priors.base import Batch
from pfnbench.priors.draws import Draws, Range
from pfnbench.priors.functions import FunctionPrior


@dataclass(frozen=True)
class BNNPrior(FunctionPrior):
    layers: int | Sequence[int] = (1, 3)
    hidden: int | Sequence[int] = (8, 64)
    weight_scale: Range = (0.7, 2.5)

    def sample(self, generator: torch.Generator) -> Batch:
        draws = Draws(generator)
        x, rows = self.inputs(draws)
        units = (x.float() - 0.5) * 12**0.5
        hidden, gain = draws.count(self.hidden), draws.scale(self.weight_scale)
        for _ in range(draws.count(self.layers)):
            weights = draws.normal(self.tables, units.shape[-1], hidden) * gain / units.shape[-1] ** 0.5
            units = torch.tanh(units @ weights + draws.normal(self.tables, 1, hidden))
        function = units @ draws.normal(self.tables, hidden, self.outputs) * (1.5 / hidden) ** 0.5
        return self.observe(draws, x, function.double(), rows)
