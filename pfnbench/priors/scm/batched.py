"""Batches of many causal tables, for models that take several at once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from pfnbench.priors.base import MixedBatch
from pfnbench.priors.draws import Draws
from pfnbench.priors.scm.prior import SCMPrior

# A row's own token costs about as much as this many cells, and attention as much as one more for so many context rows.
CELLS_PER_ROW, ROWS_PER_CELL = 12, 60
# torch.compile treats a size of one as a case of its own.
FEWEST_TABLES = 2


@dataclass(frozen=True)
class BatchedSCMPrior(SCMPrior):
    """`SCMPrior`, with training batches that hold tables of one shape, but of mixed kinds and class counts.

    `sample`, which validation and evaluation use, still gives `tables` tables of one kind, with `rows` rows.

    Args:
        batch_cells: The budget of a batch, so that all cost about the same. A batch holds at least two tables.
        max_tables: In a batch.
        final_rows: The range that `rows` grows to in training. Without it, lengths do not change.
        lengthening: The shares of the training budget at which that growth starts and ends.
        max_queries: A long table gets more than `queries` queries: half as many as its rows, up to this.

    Example:
        mixed = BatchedSCMPrior(rows=(50, 200), final_rows=(200, 3000)).sample_mixed(generator, progress=0.9)
    """

    batch_cells: int = 40_000
    max_tables: int = 128
    final_rows: Sequence[int] | None = None
    lengthening: Sequence[float] = (0.6, 0.9)
    max_queries: int = 1024

    def __post_init__(self) -> None:
        super().__post_init__()
        final, span = self.final_rows or self.rows, self.lengthening
        if len(final) != 2 or not 1 <= final[0] <= final[1]:
            raise ValueError(f"The prior's final_rows is a range, such as [200,3000]; got {final}.")
        if len(span) != 2 or not 0 <= span[0] < span[1] <= 1:
            raise ValueError(f"The prior's lengthening is two rising shares, such as [0.6,0.9]; got {span}.")
        if self.batch_cells < 1 or self.max_tables < FEWEST_TABLES:
            raise ValueError(f"The prior's batch_cells must be positive, and max_tables at least {FEWEST_TABLES}.")

    def rows_at(self, progress: float) -> tuple[int, ...]:
        """The range of context rows once that share of the budget is spent. Both ends grow geometrically."""
        start, end = self.lengthening
        share = min(1.0, max(0.0, (progress - start) / (end - start)))
        ends = zip(self.rows, self.final_rows or self.rows, strict=True)
        return tuple(round(first ** (1 - share) * last**share) for first, last in ends)

    def sample_mixed(self, generator: torch.Generator, progress: float = 0.0) -> MixedBatch:
        draws = Draws(generator)
        rows, features = replace(self, rows=self.rows_at(progress))._size(draws)
        queries = max(self.queries, min(rows // 2, self.max_queries))
        cells = (rows + queries) * (features + CELLS_PER_ROW + rows / ROWS_PER_CELL)
        tables = max(FEWEST_TABLES, min(self.max_tables, round(self.batch_cells / cells)))
        classes = [self._classes(draws) for _ in range(tables)]
        return MixedBatch(replace(self, queries=queries)._batch(draws, rows, features, classes), torch.tensor(classes))
