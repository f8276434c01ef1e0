"""Functions with jumps: constant between random hyperplanes."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from pfnbench.priors.base import Batch
from pfnbench.priors.draws import Draws
from pfnbench.priors.functions import FunctionPrior


@dataclass(frozen=True)
class JumpPrior(FunctionPrior):
    jumps: int | Sequence[int] = (1, 6)

    def sample(self, generator: torch.Generator) -> Batch:
        draws = Draws(generator)
        x, rows = self.inputs(draws)
        jumps = draws.count(self.jumps)
        normals, points = draws.normal(self.tables, x.shape[-1], jumps), draws.unit(self.tables, x.shape[-1], jumps)
        sides = (x.float() @ normals - (normals * points).sum(1, keepdim=True)).sign()
        function = sides @ draws.normal(self.tables, jumps, self.outputs) / jumps**0.5
        return self.observe(draws, x, function.double(), rows)
