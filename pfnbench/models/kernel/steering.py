"""The steered channels: the numeric columns, mixed along the directions in which the fit varies."""

from dataclasses import replace

import torch
from torch import Tensor

from pfnbench.models.kernel.algebra import matrix_power
from pfnbench.models.kernel.channels import Channels, Kind
from pfnbench.models.kernel.rows import Rows


def steered(rows: Rows, steering: Tensor) -> Rows:
    """With the first channels set to the robust z-scores times `steering`."""
    count = len(steering)
    z = rows.dense[:, Kind.ROBUST * count : (Kind.ROBUST + 1) * count]
    return replace(rows, dense=torch.cat([z @ steering.to(z), rows.dense[:, count:]], 1))


def unsteered_slopes(channels: Channels, rows: Rows) -> Tensor:
    """[dense channels after the steered ones, numeric columns]: each channel's average slope by each column."""
    count = len(channels.numeric)
    _, _, z, _ = rows.dense.tensor_split([count, 2 * count, 3 * count], 1)
    own = rows.dense[:, 2 * count :]
    reads_column = channels.layout.column[2 * count : rows.dense.shape[1], None] == channels.numeric
    return torch.cat([channels.whitening.to(z), own.T @ z / len(z) * reads_column])


def steering_along(outer_product: Tensor, correlation: Tensor) -> Tensor:
    """The outer product's square root, scaled so that the steered channels have unit variance on average."""
    root = matrix_power(outer_product / (outer_product.trace() + 1e-30), 0.5, ridge=1e-6)
    return root * (len(root) / (root * (correlation.to(root) @ root)).sum()).sqrt()
