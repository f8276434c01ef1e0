"""AdamW and Muon. Both can skip a step on the device, without the host waiting to learn whether they should."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

SMALLEST_SIDE = 16
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


class AdamW(torch.optim.AdamW):
    """torch's fused AdamW. While the scalar tensor `found_inf` is 1, a step changes neither weights nor averages."""

    found_inf: Tensor | None = None

    def __init__(
        self, params: Iterable[Tensor], lr: float, weight_decay: float = 0.0, betas: tuple[float, float] = (0.9, 0.999)
    ) -> None:
        super().__init__(params, lr=lr, betas=betas, weight_decay=weight_decay, fused=True)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """A checkpoint of format 1 names an unfused implementation, which would ignore `found_inf`."""
        groups = [group | {"fused": True, "foreach": None} for group in state_dict["param_groups"]]
        super().load_state_dict(state_dict | {"param_groups": groups})


def orthogonalise(matrices: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """Pushes every singular value of each of [matrices, rows, columns] to about one, by Newton-Schulz steps."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT, dtype).mT
    linear, cubic, quintic = NEWTON_SCHULZ
    matrices = (matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(dtype or matrices.dtype)
    for _ in range(5):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=linear)
    return matrices


class Muon(AdamW):
    """Muon for matrices with both sides of at least 16, and AdamW for all other weights.

    Updates are scaled to AdamW's size, so that one learning rate serves both. Matrices of one shape are updated as a
    stack, so the number of operations does not grow with the layers. `torch.optim.Muon` takes them one by one, and
    always in bfloat16, which is many times slower than float32 on most CPUs.
    """

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float,
        weight_decay: float = 0.0,
        momentum: float = 0.95,
        bfloat16: bool = False,
    ) -> None:
        super().__init__(params, lr, weight_decay, betas=(0.9, 0.99))
        self.momentum, self.bfloat16 = momentum, bfloat16

    def step(self, closure: Any = None) -> Any:
        loss = closure() if closure else None
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for parameter in group["params"]:
                if parameter.grad is not None and parameter.ndim == 2 and min(parameter.shape) >= SMALLEST_SIDE:
                    by_shape[parameter.shape, parameter.dtype].append(parameter)
            for matrices in by_shape.values():
                self._update(matrices, group["lr"], group["weight_decay"])
        super().step()
        return loss

    @torch.no_grad()
    def _update(self, matrices: list[Any], rate: float, weight_decay: float) -> None:
        for matrix in matrices:
            if not self.state[matrix]:
                # AdamW's loading of a checkpoint expects a step count for every weight.
                self.state[matrix].update(step=torch.zeros(()), velocity=torch.zeros_like(matrix))
        velocities = [self.state[matrix]["velocity"] for matrix in matrices]
        weights, velocity = torch.stack(matrices), torch.stack(velocities)
        gradient = torch.stack([matrix.grad for matrix in matrices])

        new_velocity = velocity.lerp(gradient, 1 - self.momentum)
        direction = orthogonalise(
            gradient.lerp_(new_velocity, self.momentum), torch.bfloat16 if self.bfloat16 else None
        )
        size = 0.2 * max(weights.shape[1:]) ** 0.5
        new_weights = (weights * (1 - rate * weight_decay)).sub_(direction, alpha=rate * size)
        if self.found_inf is not None:
            skipped = self.found_inf > 0
            new_weights, new_velocity = weights.where(skipped, new_weights), velocity.where(skipped, new_velocity)
        torch._foreach_copy_([*matrices, *velocities], [*new_weights.unbind(), *new_velocity.unbind()])
        for matrix in matrices:
            matrix.grad = None  # AdamW skips weights without a gradient
