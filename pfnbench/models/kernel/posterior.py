"""A solved table's answers to queries."""

from collections.abc import Iterable

import torch
from torch import Tensor

from pfnbench.models.distributions import Classes, NormalMixture
from pfnbench.models.kernel.completion import Completions, complete
from pfnbench.models.kernel.exact import ExactSolution
from pfnbench.models.kernel.long import LongSolution
from pfnbench.models.kernel.parallel import in_parallel
from pfnbench.models.kernel.problem import Problem
from pfnbench.models.kernel.progress import shown
from pfnbench.models.kernel.rows import Rows
from pfnbench.models.kernel.targets import RegressionTargets
from pfnbench.models.kernel.warp import Warp

# Completions are answered in chunks of about this many pairs of one with a context row, a channel or a hidden unit.
CHUNK_PAIRS = 1_500_000
HIDDEN_UNITS_PER_CLASS = 32


class Posterior:
    """One table and target, ready for queries."""

    def __init__(self, problem: Problem, solution: ExactSolution | LongSolution) -> None:
        self.problem, self.solution = problem, solution
        self.calibrations = [problem.head.calibrate(problem.targets, record) for record in solution.records]  # type: ignore[arg-type]
        self.keys = solution.keys.unique() if len(self.calibrations) > 1 else None

    @property
    def warp(self) -> Warp:
        assert isinstance(self.problem.targets, RegressionTargets)
        return self.problem.targets.warp

    def classify(self, x: Tensor, donors: int) -> Classes:
        completions, (logits,) = self._answer(x, donors)
        return Classes(completions.weighted(logits).logsumexp(1))

    def regress(self, x: Tensor, donors: int) -> NormalMixture:
        """A mixture in warped y."""
        completions, (logits, means, stds) = self._answer(x, donors)
        return NormalMixture(
            completions.weighted(logits).flatten(1),
            completions.by_query(means, 0.0).flatten(1),
            completions.by_query(stds, 1.0).flatten(1),
        )

    def _answer(self, x: Tensor, donors: int) -> tuple[Completions, list[Tensor]]:
        """The complete rows that stand for the queries, and the parameters of the head's distribution for each."""
        problem, solution, x = self.problem, self.solution, x[:, self.problem.table.columns]
        completions = complete(problem.channels, x, donors)

        def encode(chunk: Tensor) -> Rows:
            return problem.channels(completions.x[chunk], x[completions.query[chunk]], problem.refined.steering)

        hidden_units = HIDDEN_UNITS_PER_CLASS * problem.targets.classes
        size = max(32, CHUNK_PAIRS // max(solution.query_width, len(problem.channels.layout.kind), hidden_units))
        chunks = torch.arange(len(completions.x), device=x.device).split(size)
        if isinstance(solution, LongSolution) and len(chunks) > 1:
            # Queries of one neighbourhood go together, so that it is solved once.
            homes = torch.cat(list(in_parallel(lambda chunk: solution.route(encode(chunk)), chunks)))
            chunks = homes.argsort(stable=True).split(size)
        answered = in_parallel(lambda chunk: self._read(encode(chunk)), chunks)
        answers = shown(answered, len(chunks), "Predicting", len(problem.table.y))
        return completions, _in_order(torch.cat(chunks), answers)

    def _read(self, rows: Rows) -> list[Tensor]:
        """A query that copies a context row is like a row left out alone. A new one is like a row left out with its
        copies, which would otherwise make it look far too easy."""
        head, table_state = self.problem.head, self.problem.refined.table_state
        query, distance = self.solution.predict(rows)
        query = query.to(table_state.dtype)

        def ask(chosen: Tensor | slice, record: int) -> list[Tensor]:
            answer = head(self.calibrations[record], query[chosen], distance[chosen], table_state)
            return [answer.logits] if isinstance(answer, Classes) else [answer.logits, answer.means, answer.stds]

        if self.keys is None:
            return ask(slice(None), 0)
        is_copy = self.keys[torch.searchsorted(self.keys, rows.key).clamp(max=len(self.keys) - 1)] == rows.key
        groups = [is_copy.nonzero()[:, 0], (~is_copy).nonzero()[:, 0]]
        return _in_order(torch.cat(groups), [ask(group, record) for record, group in enumerate(groups) if len(group)])


def _in_order(places: Tensor, pieces: Iterable[list[Tensor]]) -> list[Tensor]:
    """Joins the pieces, whose rows belong at `places`."""
    order = places.argsort()
    return [torch.cat(parts)[order] for parts in zip(*pieces, strict=True)]
