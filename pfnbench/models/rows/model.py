"""Row PFNs: one token a row, and any backbone, attention rule and similarity."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from pfnbench.models.base import PFN
from pfnbench.models.distributions import Predictive, Rescaled
from pfnbench.models.heads import RowHead
from pfnbench.models.registry import ARCHITECTURES, ATTENTION_RULES
from pfnbench.models.rows.attention import Wiring
from pfnbench.models.scaling import TableScaling
from pfnbench.priors.base import Context, Domain


@dataclass(frozen=True)
class Encoded:
    scaling: TableScaling
    classes: int
    state: Any


@ARCHITECTURES.register("row")
class RowPFN(PFN):
    max_rows = 10_000

    def __init__(
        self,
        domain: Domain,
        backbone: str = "transformer",
        attention: str = "dva",
        similarity: str = "softmax",
        width: int = 64,
        layers: int = 3,
        heads: int = 4,
        head: str = "adaptive",
        buckets: int = 32,
        solver_steps: int = 64,
        solver_heads: int = 1,
        low_rank: bool = False,
        head_width: int | None = None,
    ) -> None:
        super().__init__(domain)
        inputs = domain.features * (2 if domain.missing else 1)
        sizes = (width, layers, heads, solver_steps, solver_heads)
        wiring = Wiring(inputs, domain.max_classes, backbone, similarity, *sizes, low_rank)
        self.rule = ATTENTION_RULES[attention](wiring)
        self.head = RowHead(head, width, buckets, domain.max_classes, head_width or 2 * width)

    def inputs(self, scaling: TableScaling, x: Tensor) -> Tensor:
        """Padded to the full width and rescaled to the same length, with a flag for each missing cell."""
        spare = self.domain.features - x.shape[-1]
        values = scaling.features(x).nan_to_num() * (self.domain.features / x.shape[-1]) ** 0.5
        parts = [values, x.isnan().double()] if self.domain.missing else [values]
        return torch.cat([functional.pad(part, (0, spare)) for part in parts], -1).to(self.dtype)

    def encode(self, context: Context) -> Encoded:
        scaling = TableScaling.fit(context, self.domain)
        y = scaling.targets(context.y).to(self.dtype)
        return Encoded(scaling, context.classes, self.rule.encode(self.inputs(scaling, context.x), y, context.classes))

    def answer(self, state: Encoded, x: Tensor) -> Predictive:
        readout = self.rule.read(state.state, self.inputs(state.scaling, x))
        if state.scaling.y is None:
            return self.head.classify(readout, state.classes)
        return Rescaled(self.head.regress(readout), state.scaling.y.shift, state.scaling.y.scale)
