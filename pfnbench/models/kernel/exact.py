"""The last solve for a table that fits one kernel matrix."""

import torch
from torch import Tensor

from pfnbench.models.kernel.algebra import factorise, solve
from pfnbench.models.kernel.gram import Moments, predict
from pfnbench.models.kernel.held_out import leave_out
from pfnbench.models.kernel.problem import Problem
from pfnbench.models.kernel.rows import Rows
from pfnbench.models.kernel.steering import steered

# Up to this many rows the factor is kept in float64, in which an answer is the same in any batch.
FLOAT64_ROWS = 1500


class ExactSolution:
    """A Gaussian process on every row.

    Attributes:
        records: How the last `record_rows` rows fare when left out alone, and then, if the context has copies, when
            left out with them.
        keys: The context rows' keys.
        query_width: How many kernel entries one query needs.
    """

    def __init__(self, problem: Problem, record_rows: int) -> None:
        refined, dtype = problem.refined, problem.channels.dtype
        self.kernel = kernel = refined.kernel.to(dtype)
        columns, noise = problem.readings(refined.targets, refined.held_out, slice(None))
        self.points = kernel.place(steered(problem.channels.context, refined.steering))
        self.keys, self.query_width = self.points.key, len(columns)
        single = self.points.to(torch.float32)
        factor, jitter = factorise(lambda: kernel.to(torch.float32).lower_triangle(single), noise.float())
        self.coefficients = solve(factor, columns.float()).to(dtype)

        self.last = last = slice(-record_rows, None)
        rows = torch.arange(len(columns), device=columns.device)[last]
        latents = leave_out(
            factor[last, last], self.coefficients[last], columns[last], noise[last] + jitter, self.keys[last]
        )
        misfit = refined.targets.misfit(self.coefficients)
        self.records = [problem.track_record(rows, latent, misfit) for latent in latents]
        self.factor = factor.to(dtype) if len(factor) <= FLOAT64_ROWS else factor

    def predict(self, rows: Rows) -> tuple[Moments, Tensor]:
        """Each query's moments, and its distances [queries, rows] to the track record under the rough kernel."""
        points = self.kernel.place(rows)
        parts, prior_variance = self.kernel.parts(points, self.points), self.kernel.prior_variance(points)
        moments = predict(self.factor, self.coefficients, parts.total, prior_variance, self.kernel.noise)
        return moments, parts.rough_distance[:, self.last]
