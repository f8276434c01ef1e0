"""The views of a table that an ensemble averages over: an order and a sign for the columns, and a numbering of classes.

A column's code follows its place, so the columns are first put in an order that their contents decide.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from pfnbench.models.kernel.ordering import Ranks, cell_signatures
from pfnbench.models.scaling import Scaler


def canonical_order(x: Tensor, categorical: Tensor, y: Tensor | None) -> Tensor:
    """An order of the columns of x [rows, columns] that does not move with their units, their order or the rows'.

    It follows the ranks. Columns with equal ranks are ordered by their skewness. Those that x treats alike, as in a
    full factorial design, are told apart by y [rows], and otherwise keep their given order.
    """
    ranks = Ranks.of(x if y is None else torch.cat([x, y[:, None].to(x.dtype)], 1))
    ordered = torch.nn.functional.pad(~categorical, (0, int(y is not None)))
    signatures = cell_signatures(ranks, ordered).sum(0)[: x.shape[1]]
    by_skewness = Scaler.standard(x)(x).nan_to_num().pow(3).mean(0).round(decimals=6).argsort(stable=True)
    return by_skewness[signatures[by_skewness].argsort(stable=True)]


@dataclass(frozen=True)
class View:
    columns: Tensor  # [tables, columns kept]
    signs: Tensor  # [columns kept]
    labels: Tensor  # [classes], each class's new number
    y_sign: int

    def of_x(self, x: Tensor) -> Tensor:
        return x.take_along_dim(self.columns[:, None], -1) * self.signs

    def of_y(self, y: Tensor) -> Tensor:
        return self.labels[y.long()] if len(self.labels) else y * self.y_sign


def views(x: Tensor, categorical: Tensor, y: Tensor | None, classes: int, count: int) -> list[View]:
    """`count` views of x [tables, rows, columns], without the columns that are constant in every table.

    They come in pairs of opposite signs, whose errors partly cancel.
    """
    filled = x.nan_to_num(torch.inf)
    varying = (filled != filled[:, :1]).any(1).any(0)
    kept = varying.nonzero()[:, 0] if varying.any() else varying.new_zeros(1, dtype=torch.long)
    orders = [
        kept[canonical_order(x[table][:, kept], categorical[table, kept], None if y is None else y[table])]
        for table in range(len(x))
    ]
    generator, made = torch.Generator().manual_seed(0), []
    for member in range(count):
        if member % 2 == 0:
            signs = 2 * torch.randint(2, kept.shape, generator=generator).to(x.device) - 1
        shuffle, sign = torch.randperm(len(kept), generator=generator).to(x.device), (-1) ** member
        labels = torch.arange(classes, device=x.device).roll(member)
        made.append(View(torch.stack(orders)[:, shuffle], signs * sign, labels, sign))
    return made
