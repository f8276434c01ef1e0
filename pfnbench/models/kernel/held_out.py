"""Predictions of context rows from the other rows, without solving again."""

import torch
from torch import Tensor

from pfnbench.models.kernel.algebra import inverted
from pfnbench.models.kernel.gram import Moments


def leave_out(
    factor: Tensor, coefficients: Tensor, y: Tensor, noise: Tensor, key: Tensor | None = None
) -> list[Moments]:
    """Each row's latent mean and variance given all other rows; then, if some share a key, given those of other keys.

    Rows of one key have the same features. The arguments may be the last rows of a larger system, with the last block
    of its Cholesky factor.
    """
    precision = inverted(factor).square().sum(0)
    variance = precision.reciprocal().to(y.dtype)
    alone = Moments(y - coefficients * variance[:, None], (variance - noise).relu())
    if key is None or len(key.unique()) == len(key):
        return [alone]
    _, group, sizes = key.unique(return_inverse=True, return_counts=True)

    def total(values: Tensor) -> Tensor:
        return values.new_zeros(len(sizes), *values.shape[1:]).index_add(0, group, values)

    # Summing a group's block of the inverse would lose its precision to rounding.
    copied = (sizes > 1).nonzero()[:, 0]
    members = torch.linalg.solve_triangular(factor, (group[:, None] == copied).to(factor.dtype), upper=False)
    variance = total(precision).index_copy(0, copied, members.square().sum(0)).reciprocal().to(y.dtype)
    # A group acts as one reading: the mean of its rows, weighted by their precisions.
    reading_noise = total(noise.reciprocal()).reciprocal()
    mean = total(y / noise[:, None]) * reading_noise[:, None] - total(coefficients) * variance[:, None]
    return [alone, Moments(mean[group], (variance - reading_noise).relu()[group])]
