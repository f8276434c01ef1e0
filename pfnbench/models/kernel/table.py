"""Step 1: one context, with its useful columns and its rows in a canonical order, and its copied rows known."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pfnbench.models.kernel.ordering import Ranks, cell_hashes, cell_signatures, sample_order

# A column may be an id or a timestamp if at least this share of its cells occur only once.
IDENTIFIER_SHARE = 0.9
# Rows that differ only in such columns are copies if their targets disagree this rarely, relative to chance, ...
DISAGREEMENT = 0.1
# ... and chance would have given at least this many disagreements.
FEWEST_TESTS = 5


@dataclass(frozen=True)
class Table:
    """`columns` are the places of `x`'s columns in the table as it was given. Rows are copies of each other if they
    agree in the `descriptive` columns, which leaves out identifiers."""

    x: Tensor  # [rows, columns], float64
    y: Tensor  # [rows]
    weight: Tensor  # [rows], with mean 1
    categorical: Tensor  # [columns]
    descriptive: Tensor  # [columns]
    columns: Tensor  # [columns]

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
            return cls(blank, y[rows], weight[rows] / weight[rows].mean(), never, never, same[:1])
        columns = useful.nonzero()[:, 0]
        x, ranks, categorical = x[:, columns], ranks[columns], categorical[columns]

        identifiers = single[:, columns].sum(0) >= IDENTIFIER_SHARE * len(x)
        if not (identifiers.any() and _targets_agree(cell_hashes(x[:, ~identifiers]).sum(1), y)):
            identifiers = identifiers & categorical & (len(columns) > 1)

        target = Ranks.of(y[:, None])
        with_target = Ranks(torch.cat([ranks.lower, target.lower], 1), torch.cat([ranks.equal, target.equal], 1))
        ordered = torch.cat([~categorical, categorical.new_tensor([not classes])])
        signatures = cell_signatures(with_target, ordered)[:, :-1]
        hashes = cell_hashes(x)
        rows = sample_order(
            signatures[:, ~identifiers].sum(1),
            hashes[:, ~identifiers].sum(1),
            [signatures.sum(1), y, weight, hashes.sum(1)],
        )
        order = signatures.sum(0).argsort(stable=True)
        weight = weight[rows]
        return cls(
            x[rows][:, order], y[rows], weight / weight.mean(), categorical[order], ~identifiers[order], columns[order]
        )


def _equal_pairs(keys: Tensor) -> float:
    counts = keys.unique(return_counts=True)[1]
    return float((counts * (counts - 1)).sum() / 2)


def _targets_agree(key: Tensor, y: Tensor) -> bool:
    """Whether rows of one key share their target far more often than chance explains."""
    target = cell_hashes(y[:, None])[:, 0]
    pairs, all_pairs = _equal_pairs(key), len(y) * (len(y) - 1) / 2
    by_chance = pairs * (1 - _equal_pairs(target) / all_pairs)
    return by_chance >= FEWEST_TESTS and pairs - _equal_pairs(key + target) <= DISAGREEMENT * by_chance
