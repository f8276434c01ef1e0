"""Which rows each round reads."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from pfnbench.models.kernel.table import Table

# Early rounds read at least this many rows, but leave a short table's last rows to the last round.
USUAL_ROWS, FEWEST_ROWS = 150, 12
# In a sample of a long table, a class has at least this part of an equal share, or all of its rows.
RARE_SHARE = 0.25


@dataclass(frozen=True)
class Schedule:
    """How many of the leading rows each round reads, and how many of them one solve takes. The last `optional` rounds
    are run only while the errors are still falling fast."""

    counts: list[int]
    block_rows: int
    optional: int = 0

    @classmethod
    def growing(cls, rows: int, rounds: int, ratio: float, block_rows: int) -> "Schedule":
        """Early rounds need only the broad picture. The last reads every row."""
        fewest = min(rows, USUAL_ROWS, max(FEWEST_ROWS, round(rows * ratio)))
        return cls([max(fewest, round(rows * ratio**left)) for left in reversed(range(rounds))], block_rows)

    def extended(self, rounds: int, optional: bool) -> "Schedule":
        """With further rounds on every row."""
        return replace(self, counts=self.counts + self.counts[-1:] * rounds, optional=rounds * optional)


def sample_rows(table: Table, classes: int, count: int) -> Tensor:
    """The rows that the rounds read: about the first `count`, and more of any class that would be rare among them."""
    rows = torch.arange(len(table.y), device=table.y.device)
    if len(rows) <= count or not classes:
        return rows[:count]
    labels = table.y.long()
    sizes = labels.bincount()
    quotas = (sizes * count / len(rows)).clamp(min=RARE_SHARE * count / classes).minimum(sizes)
    rank_in_class = labels.argsort(stable=True).argsort() - (sizes.cumsum(0) - sizes)[labels]
    # Any leading rows have the classes in the same shares.
    turn = (rank_in_class + 0.5) / quotas[labels]
    return turn.argsort(stable=True)[: int((turn < 1).sum())]
