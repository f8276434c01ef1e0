"""The rbf weights to first order: a constant and linear part, with the rest of each row's weight as its own noise.

That is nearly all of a flat kernel, and is cheap to invert. It preconditions residual DVA's steps, and says how
well the context pins a query down.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional


def _split(keys: Tensor) -> tuple[Tensor, Tensor]:
    """A row's features are its height times (1, keys). Also the rest of its weight with itself. Both [..., rows, 1]."""
    length = torch.linalg.vector_norm(keys, dim=-1, keepdim=True).square()
    return (-length / 2).exp(), torch.special.gammainc(length.new_tensor(2), length)


@dataclass(frozen=True)
class LowRank:
    noise: Tensor
    row_precision: Tensor
    directions: Tensor  # [..., rows, 1 + inputs]
    posterior_root: Tensor  # [..., 1 + inputs, 1 + inputs]

    @classmethod
    @torch.no_grad()
    def of(cls, keys: Tensor, noise: Tensor) -> "LowRank":
        height, rest = _split(keys)
        features, precision = functional.pad(keys, (1, 0), value=1) * height, (rest + noise).reciprocal()
        strengths, axes = torch.linalg.eigh(features.mT @ (features * precision))
        root = axes * (1 + strengths.relu()).rsqrt()[..., None, :]
        return cls(noise.detach(), precision, features * precision @ root, root)

    def solve(self, values: Tensor) -> Tensor:
        """By Woodbury's identity."""
        return values * self.row_precision - (values.mT @ self.directions @ self.directions.mT).mT

    @torch.no_grad()
    def variance(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """Two parts, each [..., queries, 1]: what the features leave out, and what the context leaves open."""
        height, rest = _split(queries)
        spread = (queries @ self.posterior_root[..., 1:, :]).add_(self.posterior_root[..., :1, :])
        return rest + self.noise, (height * torch.linalg.vector_norm(spread, dim=-1, keepdim=True)).square()
