"""Residual DVA: attention weights from x alone, and a value stream that the context's rows update from each other.

One DVA read is a kernel smoother. Subtracting each read from the value stream, with momentum, iteratively solves the
kernel system as a GP does. Step sizes come from the stream's own inner products (conjugate gradients). Queries and
keys are tied, so the weights are computed once for all steps and all outputs.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from pfnbench.models.base import mlp
from pfnbench.models.heads import Readout
from pfnbench.models.registry import ATTENTION_RULES
from pfnbench.models.rows.attention import AttentionRule, Wiring
from pfnbench.models.rows.similarity import POWERS

SUMMARY_SIZE = 4


def refine_values(attend: Callable[[Tensor], Tensor], noise: Tensor, y: Tensor, steps: int) -> Tensor:
    """The accumulated values `a`, with (weights + noise) a close to y."""
    total, stream, direction = torch.zeros_like(y), y, y
    energy = stream.square().sum(-2, keepdim=True)
    # Steps fade out once the stream is spent, rather than dividing zero by zero.
    spent = 1e-14 * energy + 1e-100
    past = y.new_empty(*y.shape[:-2], y.shape[-1], steps, y.shape[-2])
    for step in range(steps):
        past[..., step, :] = (stream / (energy + spent).sqrt()).mT
        read = attend(direction) + noise * direction
        size = energy / ((direction * read).sum(-2, keepdim=True) + spent * noise)
        total, stream = total + size * direction, stream - size * read
        # Rounding brings back directions already removed; take them out again.
        removed = past[..., : step + 1, :]
        stream = stream - (stream.mT[..., None, :] @ removed.mT @ removed)[..., 0, :].mT
        previous, energy = energy, stream.square().sum(-2, keepdim=True)
        if (energy < 100 * spent).all():
            break
        direction = stream + energy / (previous + spent) * direction
    return total


class SolverGradient(torch.autograd.Function):
    """Passes the solved values on. Their gradient is a second run of the same iteration, which is far more stable
    than differentiating every step."""

    @staticmethod
    def forward(ctx: Any, mismatch: Tensor, values: Tensor, solve: Callable[[Tensor], Tensor]) -> Tensor:
        ctx.solve = solve
        return values.clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return ctx.solve(gradient), None, None


@dataclass(frozen=True)
class Solution:
    keys: Tensor  # [tables, heads, rows, inputs]
    values: Tensor  # [tables, heads, rows, columns]
    summary: Tensor  # [tables, heads, columns, SUMMARY_SIZE]
    offset: Tensor


@ATTENTION_RULES.register("residual_dva")
class ResidualDecoupledValueAttention(AttentionRule):
    """Each head has its own range and noise. A separate path, which sees how near the context is and how well each
    head fitted it, blends the heads and sets the uncertainty."""

    def __init__(self, wiring: Wiring) -> None:
        super().__init__(wiring)
        heads, width = wiring.solver_heads, wiring.width
        spread = torch.arange(heads, dtype=torch.float32) - (heads - 1) / 2
        self.log_sharpness = nn.Parameter((spread * 0.9 - 0.3 * (heads + 1)) / 4)
        self.log_noise = nn.Parameter((spread * 1.8 - 3) / 4)
        self.bend = nn.Linear(width, wiring.inputs, bias=False)
        self.bend_gate = nn.Parameter(torch.zeros(()))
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
        attend = self.similarity.weigh(keys, keys)[0]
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

    def read(self, state: Solution, x: Tensor) -> Readout:
        stream, queries = self._x_stream(x)
        attend, nearness = self.similarity.weigh(queries, state.keys)
        estimates = attend(state.values).permute(0, 2, 3, 1).to(x.dtype)  # [tables, queries, columns, heads]
        rows = state.keys.shape[2]
        nearness = (nearness / rows + 1e-12).log().transpose(1, 2).to(x.dtype) / x.new_tensor(POWERS).sqrt()
        summary = state.summary.transpose(1, 2).to(x.dtype)[:, None]
        disagreement = ((estimates - estimates.roll(1, -1)).detach().square() + 1e-8).log() / 12
        radius = x.square().mean(-1, keepdim=True).log1p()[:, :, None]
        seen = [nearness.flatten(2)[:, :, None].asinh(), summary.flatten(3), disagreement, radius]
        seen += [estimates.detach().asinh() / 3, (x != 0).to(x.dtype).mean(-1, keepdim=True)[:, :, None]]
        features = self.describe(torch.cat([part.expand(*estimates.shape[:3], -1) for part in seen], -1))
        features = features + 0.1 * stream[:, :, None]

        location_shares, scale_shares = (4 * self.blend(features)).unflatten(-1, (2, -1)).softmax(-1).unbind(-2)
        # A head's values times its noise are its residuals, whose size is a first guess at the error.
        residual_size = 3 * summary[..., 1] + 4 * self.log_noise
        location = (location_shares * estimates).sum(-1) + state.offset
        return Readout(features, location, (scale_shares * residual_size).sum(-1))
