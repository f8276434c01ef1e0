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
from pfnbench.models.rows.similarity import POWERS
from pfnbench.models.rows.solver import SolverGradient, refine_values

SUMMARY_SIZE = 4


@dataclass(frozen=True)
class Solution:
    keys: Tensor  # [tables, heads, rows, inputs]
    values: Tensor  # [tables, heads, rows, columns]
    summary: Tensor  # [tables, heads, columns, SUMMARY_SIZE]
    offset: Tensor


@ATTENTION_RULES.register("residual_dva")
class ResidualDecoupledValueAttention(AttentionRule):
    """Each head has its own range and noise. A separate path, which sees how near the context is and how well each
    head fitted it, blends the heads and sets the uncertainty. If `factorised`, it runs once a query and once a column,
    rather than once for each pair."""

    def __init__(self, wiring: Wiring) -> None:
        super().__init__(wiring)
        heads, width = wiring.solver_heads, wiring.width
        spread = torch.arange(heads, dtype=torch.float32) - (heads - 1) / 2
        self.log_sharpness = nn.Parameter((spread * 0.9 - 0.3 * (heads + 1)) / 4)
        self.log_noise = nn.Parameter((spread * 1.8 - 3) / 4)
        self.bend = nn.Linear(width, wiring.inputs, bias=False)
        self.bend_gate = nn.Parameter(torch.zeros(()))
        if wiring.factorised:
            self.describe_query = mlp(heads + 2, 2 * width, width)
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

        @torch.no_grad()
        def solve(right_side: Tensor) -> Tensor:
            return refine_values(attend, noise, right_side, self.wiring.solver_steps)

        values = solve(y)
        mismatch = y - attend(values) - noise * values
        if mismatch.requires_grad:
            values = SolverGradient.apply(mismatch, values, solve)
        rows = y.shape[-2]
        measures = [(values * y).mean(-2).abs(), values.square().mean(-2), mismatch.detach().square().mean(-2) + 1e-6]
        summary = torch.stack([*measures, torch.full_like(measures[0], (rows / 200) ** 3)], -1)
        return Solution(keys, values, (summary + 1e-12).log() / 6, offset)

    def _attend(self, queries: Tensor, state: Solution) -> tuple[Tensor, Tensor]:
        """Estimates [tables, queries, columns, heads], and how near the context is, [tables, queries, 1, measures]."""
        if self.wiring.factorised:
            read = self.similarity.product(queries, state.keys)(functional.pad(state.values, (0, 1), value=1))
            estimates, sums = read[..., :-1], read[..., -1:].detach()
        else:
            attend, sums = self.similarity.weigh(queries, state.keys)
            estimates = attend(state.values)
        nearness = (sums / state.keys.shape[2] + 1e-12).log() / sums.new_tensor(POWERS[: sums.shape[-1]]).sqrt()
        return estimates.permute(0, 2, 3, 1), nearness.transpose(1, 2).flatten(2)[:, :, None].asinh()

    def read(self, state: Solution, x: Tensor) -> Readout:
        stream, queries = self._x_stream(x)
        estimates, nearness = (part.to(x.dtype) for part in self._attend(queries, state))
        summary = state.summary.transpose(1, 2).to(x.dtype)[:, None]
        radius = x.square().mean(-1, keepdim=True).log1p()[:, :, None]
        filled = (x != 0).to(x.dtype).mean(-1, keepdim=True)[:, :, None]
        # A head's values times its noise are its residuals, whose size is a first guess at the error.
        log_scales = 3 * summary[..., 1] + 4 * self.log_noise
        if self.wiring.factorised:
            features = self.describe(summary.flatten(3))
            of_query = self.describe_query(torch.cat([nearness, radius, filled], -1))[:, :, 0] + 0.1 * stream
            log_scales = log_scales + (of_query @ self.sensitivity(features[:, 0]).mT)[..., None]
        else:
            disagreement = ((estimates - estimates.roll(1, -1)).detach().square() + 1e-8).log() / 12
            seen = [nearness, summary.flatten(3), disagreement, radius, estimates.detach().asinh() / 3, filled]
            features = self.describe(torch.cat([part.expand(*estimates.shape[:3], -1) for part in seen], -1))
            features = features + 0.1 * stream[:, :, None]

        location_shares, scale_shares = (4 * self.blend(features)).unflatten(-1, (2, -1)).softmax(-1).unbind(-2)
        location = (location_shares * estimates).sum(-1) + state.offset
        return Readout(features, location, (scale_shares * log_scales).sum(-1))
