"""Muon for hidden matrices, with AdamW for everything else.

`torch.optim.Muon` orthogonalises in bfloat16, which is many times slower than float32 on most CPUs.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

SMALLEST_SIDE = 16
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


def orthogonalise(matrix: Tensor) -> Tensor:
    """Push every singular value to about one."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix


class Muon(torch.optim.AdamW):
    """Updates are scaled to AdamW's size, so that one learning rate serves both."""

    def __init__(self, params: Iterable[Tensor], lr: float, weight_decay: float = 0.0, momentum: float = 0.95) -> None:
        super().__init__(params, lr=lr, betas=(0.9, 0.99), weight_decay=weight_decay, foreach=True)
        self.momentum = momentum

    def step(self, closure: Any = None) -> Any:
        loss = closure() if closure else None
        matrices = [
            (parameter, parameter.grad, group)
            for group in self.param_groups
            for parameter in group["params"]
            if parameter.grad is not None and parameter.ndim == 2 and min(parameter.shape) >= SMALLEST_SIDE
        ]
        with torch.no_grad():
            for parameter, gradient, group in matrices:
                state = self.state[parameter]
                if not state:
                    state.update(step=torch.tensor(0.0), velocity=torch.zeros_like(gradient))
                velocity = state["velocity"].lerp_(gradient, 1 - self.momentum)
                update = orthogonalise(gradient.lerp(velocity, self.momentum))
                parameter.mul_(1 - group["lr"] * group["weight_decay"])
                parameter.sub_(update, alpha=group["lr"] * 0.2 * max(parameter.shape) ** 0.5)
                parameter.grad = None  # AdamW skips parameters without a gradient
        super().step()
        return loss
