"""Predictions of context rows from the other rows, without solving again."""

import torch
from torch import Tensor

from pfnbench.models.kernel.gram import Moments


def leave_out(factor: Tensor, coefficients: Tensor, y: Tensor, noise: Tensor, group: Tensor) -> Moments:
    """Each row's latent mean and variance, given all rows outside its group. A group's rows have the same features.

    The arguments may be the last rows of a larger system, with the last block of its Cholesky factor.
    """
    groups = int(group.max()) + 1

    def total(values: Tensor) -> Tensor:
        return values.new_zeros(groups, *values.shape[1:]).index_add(0, group, values)

    if groups == len(group):
        precision = total(torch.cholesky_inverse(factor).diagonal())
    else:
        members = torch.nn.functional.one_hot(group).to(factor.dtype)
        precision = torch.linalg.solve_triangular(factor, members, upper=False).square().sum(0)
    # A group acts as one reading: the mean of its rows, weighted by their precisions.
    variance, reading_noise = precision.reciprocal().to(y.dtype), total(noise.reciprocal()).reciprocal()
    mean = total(y / noise[:, None]) * reading_noise[:, None] - total(coefficients) * variance[:, None]
    return Moments(mean[group], (variance - reading_noise).relu()[group])
