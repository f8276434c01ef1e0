"""The rbf weights to first order: a constant and linear part, with the rest of each row's weight as its own noise.

That is nearly all of a flat kernel, and is cheap to invert. It preconditions residual DVA's steps, and says how
well the context pins a query down.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional


def _expand(keys: Tensor) -> tuple[Tensor, Tensor]:
    """Features [..., rows, 1 + inputs], and the weight [..., rows, 1] of a row with itself that they leave out."""
    length = keys.square().sum(-1, keepdim=True)
    features = functional.pad(keys, (1, 0), value=1) * (-length / 2).exp()
    return features, torch.special.gammainc(length.new_tensor(2), length)


@dataclass(frozen=True)
class LowRank:
    noise: Tensor
    row_scales: Tensor
    directions: Tensor  # [..., rows, 1 + inputs]
    posterior_root: Tensor  # [..., 1 + inputs, 1 + inputs]

    @classmethod
    @torch.no_grad()
    def of(cls, keys: Tensor, noise: Tensor) -> "LowRank":
        features, rest = _expand(keys)
        row_scales = (rest + noise).rsqrt()
        features = features * row_scales
        strengths, axes = torch.linalg.eigh(features.mT @ features)
        root = (1 + strengths.relu()).sqrt()[..., None, :]
        return cls(noise.detach(), row_scales, features @ (axes / (root * (1 + root)).sqrt()), axes / root)

    def _shrink(self, values: Tensor) -> Tensor:
        return values - (values.mT @ self.directions @ self.directions.mT).mT

    def whiten(self, values: Tensor) -> Tensor:
        """`spread(whiten(values))` is the low-rank system's solution, and each is the other's transpose."""
        return self._shrink(values * self.row_scales)

    def spread(self, values: Tensor) -> Tensor:
        return self._shrink(values) * self.row_scales

    @torch.no_grad()
    def variance(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """Two parts, each [..., queries, 1]: what the features leave out, and what the context leaves open."""
        features, rest = _expand(queries)
        return rest + self.noise, (features @ self.posterior_root).square().sum(-1, keepdim=True)
