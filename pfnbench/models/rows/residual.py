"""Residual DVA: attention weights from x alone, and a value stream that the context's rows update from each other.

One DVA read is a kernel smoother. Subtracting each read from the value stream, with momentum, iteratively solves the
kernel system as a GP does. Step sizes come from the stream's own inner products (conjugate gradients). Queries and
keys are tied, so the weights are computed once for all steps and all outputs.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from pfnbench.models.base import mlp
from pfnbench.models.heads import Readout
from pfnbench.models.registry import ATTENTION_RULES
from pfnbench.models.rows.attention import AttentionRule, Wiring
from pfnbench.models.rows.low_rank import LowRank
from pfnbench.models.rows.similarity import POWERS
from pfnbench.models.rows.solver import SolverGradient, refine_preconditioned, refine_values

SUMMARY_SIZE = 4


@dataclass(frozen=True)
class Solution:
    keys: Tensor  # [tables, heads, rows, inputs]
    values: Tensor  # [tables, heads, rows, columns]
    summary: Tensor  # [tables, heads, columns, SUMMARY_SIZE]
    offset: Tensor
    low_rank: LowRank | None


def _by_query(read: Tensor, like: Tensor) -> Tensor:
    """[tables, heads, queries, columns] -> [tables, queries, columns, heads]."""
    return read.permute(0, 2, 3, 1).to(like.dtype)


@ATTENTION_RULES.register("residual_dva")
class ResidualDecoupledValueAttention(AttentionRule):
    """Each head has its own range and noise. A separate path, which sees how near the context is and how well each
    head fitted it, blends the heads and sets the uncertainty.

    With `low_rank`, that path runs once a query and once a column, rather than once for each pair.
    """

    def __init__(self, wiring: Wiring) -> None:
        super().__init__(wiring)
        heads, width = wiring.solver_heads, wiring.width
        spread = torch.arange(heads, dtype=torch.float32) - (heads - 1) / 2
        self.log_sharpness = nn.Parameter((spread * 0.9 - 0.3 * (heads + 1)) / 4)
        self.log_noise = nn.Parameter((spread * 1.8 - 3) / 4)
        self.bend = nn.Linear(width, wiring.inputs, bias=False)
        self.bend_gate = nn.Parameter(torch.zeros(()))
        if wiring.low_rank:
            if wiring.similarity != "rbf":
                raise ValueError("model.low_rank needs model.similarity=rbf.")
            self.describe_query = mlp(2 * heads, 2 * width, width)
            self.describe = mlp(heads * SUMMARY_SIZE, 2 * width, width)
            self.sensitivity = nn.Linear(width, width)
        else:
            self.describe = mlp(heads * (len(POWERS) + SUMMARY_SIZE + 2) + 2, 2 * width, width)
        self.blend = mlp(width, width, 2 * heads, 0.1)

    def _x_stream(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The stream after the backbone, and the tied queries and keys: x, bent by the stream."""
        embedding = stream = self.embed_x(x)
        memory = None
        for layer in range(self.wiring.layers):
            stream, memory = self.backbone(layer, stream, embedding, memory)
        stream = functional.rms_norm(stream, stream.shape[-1:])
        bent = (x + 0.3 * self.bend_gate * self.bend(stream)).double() / math.sqrt(x.shape[-1])
        # Nearly flat kernels, which fit nearly linear functions, need float64.
        return stream, bent[:, None] * (4 * self.log_sharpness.double()).exp()[:, None, None]

    def encode(self, x: Tensor, y: Tensor, classes: int) -> Solution:
        offset = torch.zeros_like(y[:, :1])
        if classes:
            y = functional.one_hot(y[..., 0].long(), classes).to(x.dtype)
            offset = y.mean(1, keepdim=True)
        keys = self._x_stream(x)[1]
        y = (y - offset).double()[:, None].expand(-1, keys.shape[1], -1, -1)
        attend = self.similarity.product(keys, keys)
        noise = (4 * self.log_noise.double()).exp()[:, None, None] + 1e-12
        low_rank, steps = LowRank.of(keys, noise) if self.wiring.low_rank else None, self.wiring.solver_steps

        @torch.no_grad()
        def solve(right_side: Tensor) -> Tensor:
            if low_rank:
                return refine_preconditioned(attend, noise, right_side, steps, low_rank)
            return refine_values(attend, noise, right_side, steps)

        values = solve(y)
        mismatch = y - attend(values) - noise * values
        if mismatch.requires_grad:
            values = SolverGradient.apply(mismatch, values, solve)
        rows = y.shape[-2]
        measures = [(values * y).mean(-2).abs(), values.square().mean(-2), mismatch.detach().square().mean(-2) + 1e-6]
        summary = torch.stack([*measures, torch.full_like(measures[0], (rows / 200) ** 3)], -1)
        # The low-rank variance has no gradient, so its counterpart, the columns' scale, must have none.
        summary = summary.detach() if low_rank else summary
        return Solution(keys, values, (summary + 1e-12).log() / 6, offset, low_rank)

    def read(self, state: Solution, x: Tensor) -> Readout:
        stream, queries = self._x_stream(x)
        summary = state.summary.transpose(1, 2).to(x.dtype)[:, None]
        if state.low_rank:
            estimates = _by_query(self.similarity.product(queries, state.keys)(state.values), x)
            features, log_scales = self._describe_apart(state.low_rank, summary, stream, queries)
        else:
            attend, nearness = self.similarity.weigh(queries, state.keys)
            estimates = _by_query(attend(state.values), x)
            features = self._describe_pairs(nearness / state.keys.shape[2], summary, estimates, x)
            features = features + 0.1 * stream[:, :, None]
            # A head's values times its noise are its residuals, whose size is a first guess at the error.
            log_scales = 3 * summary[..., 1] + 4 * self.log_noise

        location_shares, scale_shares = (4 * self.blend(features)).unflatten(-1, (2, -1)).softmax(-1).unbind(-2)
        location = (location_shares * estimates).sum(-1) + state.offset
        return Readout(features, location, (scale_shares * log_scales).sum(-1))

    def _describe_pairs(self, nearness: Tensor, summary: Tensor, estimates: Tensor, x: Tensor) -> Tensor:
        nearness = (nearness + 1e-12).log().transpose(1, 2).to(x.dtype) / x.new_tensor(POWERS).sqrt()
        disagreement = ((estimates - estimates.roll(1, -1)).detach().square() + 1e-8).log() / 12
        radius = x.square().mean(-1, keepdim=True).log1p()[:, :, None]
        seen = [nearness.flatten(2)[:, :, None].asinh(), summary.flatten(3), disagreement, radius]
        seen += [estimates.detach().asinh() / 3, (x != 0).to(x.dtype).mean(-1, keepdim=True)[:, :, None]]
        return self.describe(torch.cat([part.expand(*estimates.shape[:3], -1) for part in seen], -1))

    def _describe_apart(
        self, low_rank: LowRank, summary: Tensor, stream: Tensor, queries: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Each column's features; and log scales, which start from the low-rank GP's."""
        left_out, left_open = (_by_query(part, stream) for part in low_rank.variance(queries))
        seen = torch.cat([left_out.log() / 12, (left_open / left_out + 1e-6).log() / 4], -1)[:, :, 0]
        features = self.describe(summary.flatten(3))
        correction = (self.describe_query(seen) + 0.1 * stream) @ self.sensitivity(features[:, 0]).mT
        return features, 3 * summary[..., 0] + (left_out + left_open).log() / 2 + correction[..., None]
