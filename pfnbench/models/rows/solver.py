"""The iteration of residual DVA: conjugate gradients, for every output at once."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Operator = Callable[[Tensor], Tensor]


def refine_values(attend: Operator, noise: Tensor, y: Tensor, steps: int, guess: Operator | None = None) -> Tensor:
    """The accumulated values `a`, with (weights + noise) a close to y. `guess` is a rough inverse that saves steps."""
    stream = y.mT.contiguous().mT  # each column lies together in memory
    total, direction = torch.zeros_like(stream), guess(stream) if guess else stream
    guessed, energy = direction, (stream * direction).sum(-2, keepdim=True).relu_()
    # Steps fade out once the stream is spent, rather than dividing zero by zero.
    spent = 1e-14 * energy + 1e-100
    past_streams = y.new_empty(*y.shape[:-2], y.shape[-1], steps, y.shape[-2])
    past_guesses = torch.empty_like(past_streams) if guess else past_streams
    for step in range(steps):
        read = attend(direction).addcmul_(noise, direction)
        size = energy / ((direction * read).sum(-2, keepdim=True) + spent * noise)
        total.addcmul_(size, direction)
        if step == steps - 1:
            break
        unit = (energy + spent).rsqrt()
        past_streams[..., step, :] = (stream * unit).mT
        if guess:
            past_guesses[..., step, :] = (guessed * unit).mT
        stream = stream.addcmul(size, read, value=-1)
        # Rounding brings back directions already removed; take them out again.
        overlaps = stream.mT[..., None, :] @ past_guesses[..., : step + 1, :].mT
        stream -= (overlaps @ past_streams[..., : step + 1, :])[..., 0, :].mT
        guessed = guess(stream) if guess else stream
        previous, energy = energy, (stream * guessed).sum(-2, keepdim=True).relu_()
        if (energy < 100 * spent).all():
            break
        direction = guessed.addcmul(energy / (previous + spent), direction)
    return total


class SolverGradient(torch.autograd.Function):
    """Passes the solved values on. Their gradient is a second run of the same iteration, which is far more stable
    than differentiating every step."""

    @staticmethod
    def forward(ctx: Any, mismatch: Tensor, values: Tensor, solve: Operator) -> Tensor:
        ctx.solve = solve
        return values.clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return ctx.solve(gradient), None, None
