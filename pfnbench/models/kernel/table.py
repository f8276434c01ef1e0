"""Step 1: one context, with its useful columns and its rows in a canonical order, and its copied rows known."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from pfnbench.models.kernel.copies import NearCopies, find_near_copies, identifiers
from pfnbench.models.kernel.groups import group_numbers
from pfnbench.models.kernel.ordering import Ranks, cell_hashes, cell_signatures, sample_order, scramble


@dataclass(frozen=True)
class Table:
    """`columns` are the places of `x`'s columns in the table as it was given. Rows are copies of each other if they
    agree, or nearly, in the `descriptive` columns, which leaves out identifiers."""

    x: Tensor  # [rows, columns], float64
    y: Tensor  # [rows]
    weight: Tensor  # [rows], with mean 1
    categorical: Tensor  # [columns]
    columns: Tensor  # [columns]
    descriptive: Tensor  # [columns]
    near_copies: NearCopies | None = None

    @classmethod
    def arrange(cls, x: Tensor, y: Tensor, weight: Tensor, categorical: Tensor, classes: int) -> "Table":
        ranks = Ranks.of(x)
        single = (ranks.equal == 1) & ~x.isnan()
        # A category that occurs once has nothing to match.
        useful = (ranks.equal[0] < len(x)) & ~(categorical & (single | x.isnan()).all(0))
        if not useful.any():
            # One blank column is left, and every row, new ones too, is a copy of every other.
            same, never = torch.zeros_like(y, dtype=torch.long), useful.new_zeros(1)
            rows = sample_order(same, same, [y, weight])
            blank = torch.full_like(x[:, :1], torch.nan)
            return cls(blank, y[rows], weight[rows] / weight[rows].mean(), never, same[:1], never)
        columns = useful.nonzero()[:, 0]
        x, ranks, categorical = x[:, columns], ranks[columns], categorical[columns]

        ids = identifiers(x, ranks, y, categorical)

        target = Ranks.of(y[:, None])
        with_target = Ranks(torch.cat([ranks.lower, target.lower], 1), torch.cat([ranks.equal, target.equal], 1))
        ordered = torch.cat([~categorical, categorical.new_tensor([not classes])])
        signatures = cell_signatures(with_target, ordered)[:, :-1]
        hashes = cell_hashes(x)
        tie_breakers = [signatures.sum(1), y, weight, hashes.sum(1)]
        signature, key = signatures[:, ~ids].sum(1), hashes[:, ~ids].sum(1)
        rows, order = sample_order(signature, key, tie_breakers), signatures.sum(0).argsort(stable=True)
        x, y, weight, descriptive = x[rows][:, order], y[rows], weight[rows], ~ids[order]
        columns, categorical = columns[order], categorical[order]

        # A number that names a group is read a second time, as a category.
        numbers = x.masked_fill(categorical, torch.nan)
        groups = group_numbers(numbers, Ranks(ranks.lower[rows], ranks.equal[rows])[order], y, classes, key[rows])
        if len(groups):
            x, columns = torch.cat([x, x[:, groups]], 1), torch.cat([columns, columns[groups]])
            descriptive = torch.cat([descriptive, descriptive[groups]])
            categorical = functional.pad(categorical, (0, len(groups)), value=True)

        descriptive, near_copies = find_near_copies(x, y, descriptive)
        if near_copies:
            # Equal targets at slightly different places would tell the kernel that the function is flat.
            together = scramble(near_copies.leader).argsort(stable=True)
            x, y, weight = torch.where(descriptive, x[near_copies.leader], x)[together], y[together], weight[together]
        return cls(x, y, weight / weight.mean(), categorical, columns, descriptive, near_copies)

    def keys(self, x: Tensor, hashes: Tensor, is_new: bool) -> Tensor:
        """[rows], equal for copies. `hashes` are the `cell_hashes` of `x`. The context's own near copies are
        equal by now."""
        exact = hashes[:, self.descriptive].sum(1)
        return self.near_copies(x[:, self.descriptive], exact) if self.near_copies and is_new else exact
