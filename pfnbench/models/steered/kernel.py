"""The attention weights that all outputs share, and their exact solve.

    k(a, b) = constant + Σ_j linear_j a_j b_j + long exp(-d² / 2) + short exp(-16 d² / 2)
    d² = (a - b)ᵀ metric (a - b) / reach²

The linear part carries the Jacobian. The two radial parts carry the curvature, along the directions of the metric.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from pfnbench.models.kernel.algebra import factorise, inverted, solve, whitened

SHORT_RANGE = 0.25
# Relative to the kernel's own size. Below it, float64 cannot tell noise from rounding.
NOISE_FLOOR = 1e-13


class Scales(NamedTuple):
    """Logs of the variance that each part adds to a standardised output, and of the radial parts' reach."""

    linear: Tensor
    long: Tensor
    short: Tensor
    noise: Tensor
    reach: Tensor


@dataclass(frozen=True)
class Kernel:
    scales: Scales
    relevance: Tensor  # [inputs]: the log of each input's share of the linear part
    root: Tensor  # [inputs, inputs]: the metric is root @ root.T, under which the rows' mean squared length is 1

    @cached_property
    def linear(self) -> Tensor:
        return (self.scales.linear + self.relevance).exp()

    @cached_property
    def heights(self) -> tuple[Tensor, Tensor]:
        """A far-reaching kernel is nearly linear: only about 1 / (2 reach⁴) of its height is curvature."""
        long, short, reach = self.scales.long.exp(), self.scales.short.exp(), self.scales.reach.exp()
        return long * (1 + 2 * reach**4), short * (1 + 2 * (SHORT_RANGE * reach) ** 4)

    @cached_property
    def constant(self) -> Tensor:
        return self.scales.linear.exp() + self.scales.noise.exp()

    @cached_property
    def noise(self) -> Tensor:
        return self.scales.noise.exp() + NOISE_FLOOR * (self.constant + sum(self.heights))

    def points(self, x: Tensor) -> Tensor:
        return x @ (self.root / self.scales.reach.exp())

    def closeness(self, a: Tensor, b: Tensor) -> Tensor:
        """-d²/2 between two sets of points, as a single product."""
        own, others = (-0.5 * points.square().sum(1, keepdim=True) for points in (a, b))
        return torch.cat([a, own, torch.ones_like(own)], 1) @ torch.cat([b, torch.ones_like(others), others], 1).T

    def radial_parts(self, closeness: Tensor) -> tuple[Tensor, Tensor]:
        long, short = self.heights
        # The height goes into the exponent, and the floor spares exp its slow path for tiny results.
        return (closeness + long.log()).exp_(), torch.add(short.log(), closeness, alpha=16).clamp_(min=-500).exp_()

    def radial(self, a: Tensor, b: Tensor) -> Tensor:
        """The sum of both radial parts, between two sets of points."""
        long, short = self.radial_parts(self.closeness(a, b))
        return long + short if long.requires_grad else long.add_(short)

    def with_linear_part(self, radial: Tensor, a: Tensor, b: Tensor) -> Tensor:
        return radial.addmm(pad(a, (0, 1), value=1), torch.cat([b * self.linear, self.constant.expand(len(b), 1)], 1).T)

    def prior_variance(self, x: Tensor) -> Tensor:
        return x.square() @ self.linear + self.constant + sum(self.heights)


@dataclass(frozen=True)
class Posterior:
    """The kernel solved on a context. Only `values` carries a gradient.

    Variances include the noise, are in units of an output's own scale, and are given the first `variance_rows` rows.
    """

    kernel: Kernel
    x: Tensor
    points: Tensor
    values: Tensor  # [rows, outputs]: (weights + noise)⁻¹ y
    inverse_factor: Tensor  # [variance_rows, variance_rows]
    held_out_errors: Tensor  # [rows, outputs]: of each row's prediction from all others
    held_out_variance: Tensor  # [rows]

    @classmethod
    def of(cls, kernel: Kernel, x: Tensor, y: Tensor, variance_rows: int) -> "Posterior":
        points = kernel.points(x)
        weights = kernel.with_linear_part(kernel.radial(points, points), x, x)
        factor, _ = factorise(weights.detach().clone, kernel.noise.detach())
        values = solve(factor, y)
        inverse = inverted(factor)
        squares, first, rest = inverse.square(), slice(variance_rows), slice(variance_rows, None)
        errors = values / squares.sum(0)[:, None]
        variance = torch.cat([squares[first, first].sum(0).reciprocal(), factor[rest, rest].square().sum(1)])
        if weights.requires_grad:
            # dα = -K⁻¹ dK α, which is far cheaper than differentiating the factorisation.
            read = weights @ values + kernel.noise * values
            values = values - solve(factor, read - read.detach())
        return cls(kernel, x, points, values, inverse[first, first], errors, variance)

    def radial(self, queries: Tensor) -> Tensor:
        """[queries, rows]."""
        return self.kernel.radial(self.kernel.points(queries), self.points)

    def linear_function(self) -> tuple[Tensor, Tensor]:
        """The slopes [inputs, outputs] and intercepts that make the mean, with `radial(queries) @ values`."""
        return self.kernel.linear[:, None] * (self.x.T @ self.values), self.kernel.constant * self.values.sum(0)

    @torch.no_grad()
    def variance(self, queries: Tensor, radial: Tensor) -> Tensor:
        """[queries]."""
        rows = len(self.inverse_factor)
        weights = self.kernel.with_linear_part(radial[:, :rows], queries, self.x[:rows])
        explained = whitened(weights, self.inverse_factor).square_().sum(1)
        return (self.kernel.prior_variance(queries) - explained).relu() + self.kernel.noise
