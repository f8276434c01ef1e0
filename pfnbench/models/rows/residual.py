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
from pfnbench.models.rows.attention import AttentionRule, NetworkSettings
from pfnbench.models.rows.low_rank import LowRank
from pfnbench.models.rows.similarity import POWERS
from pfnbench.models.rows.solver import SolverGradient, refine_values

SUMMARY_SIZE = 4
NEGLIGIBLE_SHARE = 1e-5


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

    Args:
        solver_steps: The most steps of conjugate gradients.
        solver_heads: How many kernels are solved and blended.
        low_rank: For smooth functions, with the rbf similarity: far fewer steps, and the separate path runs once a
            query and once a column, rather than once for each pair.
    """

    def __init__(
        self, network: NetworkSettings, solver_steps: int = 64, solver_heads: int = 1, low_rank: bool = False
    ) -> None:
        super().__init__(network)
        self.solver_steps, self.low_rank = solver_steps, low_rank
        heads, width = solver_heads, network.width
        spread = torch.arange(heads, dtype=torch.float32) - (heads - 1) / 2
        self.log_sharpness = nn.Parameter((spread * 0.9 - 0.3 * (heads + 1)) / 4)
        self.log_noise = nn.Parameter((spread * 1.8 - 3) / 4)
        self.bend = nn.Linear(width, network.inputs, bias=False)
        self.bend_gate = nn.Parameter(torch.zeros(()))
        if low_rank:
            if network.similarity != "rbf":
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
        for layer in range(self.network.layers):
            stream, memory = self.backbone(layer, stream, embedding, memory)
        stream = functional.rms_norm(stream, stream.shape[-1:])
        bent = self.bend(0.3 * self.bend_gate * stream).add_(x).double()
        # Nearly flat kernels, which fit nearly linear functions, need float64.
        return stream, bent[:, None] * ((4 * self.log_sharpness.double()).exp() / math.sqrt(x.shape[-1]))[:, None, None]

    def encode(self, x: Tensor, y: Tensor, classes: int) -> Solution:
        offset = torch.zeros_like(y[:, :1])
        if classes:
            y = functional.one_hot(y[..., 0].long(), classes).to(x.dtype)
            offset = y.mean(1, keepdim=True)
        keys = self._x_stream(x)[1]
        y = (y - offset).double()[:, None].expand(-1, keys.shape[1], -1, -1)
        attend = self.similarity.product(keys, keys)
        noise = (4 * self.log_noise.double()).exp()[:, None, None] + 1e-12
        low_rank, steps = LowRank.of(keys, noise) if self.low_rank else None, self.solver_steps

        @torch.no_grad()
        def solve(right_side: Tensor) -> Tensor:
            return refine_values(attend, noise, right_side, steps, low_rank.solve if low_rank else None)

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
            return self._read_apart(state, summary, stream, queries)
        attend, nearness = self.similarity.weigh(queries, state.keys)
        estimates = _by_query(attend(state.values), x)
        nearness = (nearness / state.keys.shape[2] + 1e-12).log().transpose(1, 2).to(x.dtype)
        nearness = (nearness / x.new_tensor(POWERS).sqrt()).flatten(2)[:, :, None].asinh()
        disagreement = ((estimates - estimates.roll(1, -1)).detach().square() + 1e-8).log() / 12
        radius = x.square().mean(-1, keepdim=True).log1p()[:, :, None]
        seen = [nearness, summary.flatten(3), disagreement, radius]
        seen += [estimates.detach().asinh() / 3, (x != 0).to(x.dtype).mean(-1, keepdim=True)[:, :, None]]
        features = self.describe(torch.cat([part.expand(*estimates.shape[:3], -1) for part in seen], -1))
        features = features + 0.1 * stream[:, :, None]

        location_shares, scale_shares = self._shares(features)
        # A head's values times its noise are its residuals, whose size is a first guess at the error.
        residual_size = 3 * summary[..., 1] + 4 * self.log_noise
        location = (location_shares * estimates).sum(-1) + state.offset
        return Readout(features, location, (scale_shares * residual_size).sum(-1))

    def _shares(self, features: Tensor) -> tuple[Tensor, ...]:
        """Each head's share of the location, and of the log scale."""
        return (4 * self.blend(features)).unflatten(-1, (2, -1)).softmax(-1).unbind(-2)

    def _read_apart(self, state: Solution, summary: Tensor, stream: Tensor, queries: Tensor) -> Readout:
        """The shares are the same for every query, so a head that no column wants is never read."""
        assert state.low_rank
        features = self.describe(summary.flatten(3))
        location_shares, scale_shares = (shares[:, 0] for shares in self._shares(features))
        location_shares = functional.threshold(location_shares, NEGLIGIBLE_SHARE, 0)
        location = state.offset
        for head in location_shares.flatten(0, 1).any(0).nonzero()[:, 0].tolist():
            values = state.values[:, head] * location_shares[:, None, :, head]
            location = location + self.similarity.product(queries[:, head], state.keys[:, head])(values).to(stream)

        # The log scale starts from the low-rank GP's.
        left_out, left_open = (_by_query(part, stream)[:, :, 0] for part in state.low_rank.variance(queries))
        log_scale = (left_out + left_open).log() / 2 @ scale_shares.mT
        log_scale = log_scale + (3 * summary[..., 0] * scale_shares[:, None]).sum(-1)
        seen = torch.cat([left_out.log() / 12, (left_open / left_out + 1e-6).log() / 4], -1)
        correction = (self.describe_query(seen) + 0.1 * stream) @ self.sensitivity(features[:, 0]).mT
        return Readout(features, location, log_scale + correction)
