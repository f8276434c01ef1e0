"""Rows by their contents: which are copies, and an order that does not depend on the order given."""

import torch
from torch import Tensor

# Up to this many copies of a row stay together; more are spread out, or a sample would hold only a few distinct rows.
BUNDLE = 8


def row_keys(values: Tensor) -> Tensor:
    """A hash of each row's contents, in exact integer arithmetic."""
    bits = (values.double().nan_to_num(1.2345e300) + 0.0).contiguous().view(torch.int64)
    mixed = (bits ^ (bits >> 31)) + torch.arange(1, bits.shape[1] + 1, device=bits.device) * 0x632BE59BD9B4E019
    for multiplier in (0x2545F4914F6CDD1D, 0x5851F42D4C957F2D):
        mixed = mixed * multiplier
        mixed = mixed ^ (mixed >> 29)
    return mixed.sum(1)


def content_order(key: Tensor, y: Tensor) -> Tensor:
    """An order in which any leading rows are a fair sample."""
    order = y.argsort(stable=True)
    order = order[key[order].argsort(stable=True)]
    _, group, sizes = key[order].unique_consecutive(return_inverse=True, return_counts=True)
    bundle = torch.arange(len(key), device=key.device) % ((sizes[group] + BUNDLE - 1) // BUNDLE)
    return order[(key[order] + bundle * 0x61C8864680B583EB).argsort(stable=True)]
