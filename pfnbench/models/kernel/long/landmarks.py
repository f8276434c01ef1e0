"""Nyström features: a few rows stand for the kernel's long-range part (Williams and Seeger, 2001)."""

from dataclasses import dataclass, replace

from torch import Tensor

from pfnbench.models.kernel.algebra import factorise, inverted, whitened
from pfnbench.models.kernel.gram import Kernel, Points
from pfnbench.models.kernel.ordering import scramble
from pfnbench.models.kernel.rows import first_places

# Noise on the landmarks, relative to the kernel's variance. It bounds the rounding errors of the features, and what it
# takes from them is left to the neighbourhoods.
RELATIVE_NOISE = 3e-4
PROBED_ROWS = 64


@dataclass(frozen=True)
class Landmarks:
    """Maps points to features φ(a) = L⁻¹ k(landmarks, a), so that φ(a) · φ(b) approaches k(a, b) from below."""

    kernel: Kernel
    points: Points
    inverse_factor: Tensor

    @classmethod
    def choose(cls, kernel: Kernel, candidates: Points, count: int) -> "Landmarks":
        """The first distinct candidates. They get codes and keys that no row has, since a rare category's effect must
        not depend on whether a landmark happens to hold it."""
        points = candidates[first_places(candidates.key).unique()[:count]]
        key = scramble(points.key)
        points = replace(points, key=key, codes=scramble(points.codes + key[:, None]) * (points.codes != 0))
        noise = RELATIVE_NOISE * kernel.prior_variance(points)
        factor, _ = factorise(lambda: kernel.lower_triangle(points), noise)
        return cls(kernel, points, inverted(factor.double()).to(factor))

    def level_covariances(self, columns: int) -> list[Tensor]:
        """For each leading channel of codes, how much sharing a level adds to the kernel of two typical rows."""
        covariances = []
        for column in range(columns):
            apart = self.points[self.points.codes[:, column].nonzero()[:PROBED_ROWS, 0]]
            together = replace(apart, codes=apart.codes.index_fill(1, apart.key.new_tensor([column]), 1))
            added = self.kernel.parts(together, together).total - self.kernel.parts(apart, apart).total
            covariances.append(added.sum() / max(1, len(added) * (len(added) - 1)))
        return covariances

    def __call__(self, points: Points) -> Tensor:
        """[points, landmarks]."""
        return whitened(self.kernel.parts(points, self.points).total, self.inverse_factor)
