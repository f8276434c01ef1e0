"""The iteration of residual DVA: conjugate gradients, for every output at once."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from pfnbench.models.rows.low_rank import LowRank


def refine_values(attend: Callable[[Tensor], Tensor], noise: Tensor, y: Tensor, steps: int) -> Tensor:
    """The accumulated values `a`, with (weights + noise) a close to y."""
    y = y.mT.contiguous().mT  # each column lies together in memory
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


def refine_preconditioned(
    attend: Callable[[Tensor], Tensor], noise: Tensor, y: Tensor, steps: int, low_rank: LowRank
) -> Tensor:
    """The same values in far fewer steps, taken where the low-rank copy of the system is the identity."""

    def whitened(direction: Tensor) -> Tensor:
        values = low_rank.spread(direction)
        return low_rank.whiten(attend(values) + noise * values)

    return low_rank.spread(refine_values(whitened, noise.new_tensor(1e-9), low_rank.whiten(y), steps))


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
