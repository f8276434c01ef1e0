"""A query with a cell that the context cannot explain becomes several complete rows, whose answers are mixed.

A far cell is either real or an error. A gap in a column that was nearly full at fit could hide any value that similar
context rows have. Mixing over these cases widens the answer by what the column knew.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from pfnbench.models.kernel.channels import Channels

# A case less likely than this is dropped, and the others' probabilities are stretched so that none jumps.
NEGLIGIBLE = 0.02
# A log probability that stands for zero and keeps gradients finite.
NEVER = -1e4


@dataclass(frozen=True)
class Completions:
    """Rows, ordered by the query that each stands for."""

    x: Tensor  # [completions, columns]
    query: Tensor  # [completions]
    probability: Tensor  # [completions], summing to 1 for each query

    def by_query(self, values: Tensor, padding: float) -> Tensor:
        """[completions, ...] as [queries, most completions of any query, ...]."""
        counts = self.query.bincount()
        place = torch.arange(len(values), device=values.device) - (counts.cumsum(0) - counts)[self.query]
        padded = values.new_full((len(counts), int(counts.max()), *values.shape[1:]), padding)
        return padded.index_put((self.query, place), values)

    def weighted(self, logits: Tensor) -> Tensor:
        """The joint log probabilities of a completion and an outcome, as `by_query` arranges them."""
        return self.by_query(logits.log_softmax(1) + self.probability.log().to(logits)[:, None], NEVER)


def _real_or_error(channels: Channels, x: Tensor) -> Completions:
    by_cell = channels.far_cells.error_probability(x)
    highest = by_cell.amax(1, keepdim=True)
    error = ((highest - NEGLIGIBLE) / (1 - 2 * NEGLIGIBLE)).clamp(0, 1)
    cases = torch.stack([x, x.masked_fill(by_cell > highest / 2, torch.nan)], 1)
    probability = torch.cat([1 - error, error], 1)
    possible = probability > 0
    return Completions(cases[possible], possible.nonzero()[:, 0], probability[possible])


def complete(channels: Channels, x: Tensor, donors: int) -> Completions:
    """Up to `donors` context rows lend values to each query."""
    cases = _real_or_error(channels, channels.without_unseen(x))
    taught = torch.where(x[cases.query].isnan(), channels.teaches_gaps, channels.teaches_errors)
    unexplained = cases.x.isnan() & ~taught & ~channels.teaches_new_levels & ~channels.blank
    needy = unexplained.any(1)
    if not needy.any():
        return cases
    wanted = unexplained[needy][:, channels.donor_columns]
    lenders = channels.donors.nearest(channels.donor_features(cases.x[needy]), wanted, donors)
    lent = channels.accepted[lenders.flatten()]

    repeats = torch.where(needy, lenders.shape[1], 1)
    source = torch.repeat_interleave(repeats)
    borrowed = torch.zeros_like(cases.x[source]).index_put((needy[source],), lent)
    rows = torch.where(unexplained[source], borrowed, cases.x[source])
    return Completions(rows, cases.query[source], (cases.probability / repeats)[source])
