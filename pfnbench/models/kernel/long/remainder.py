"""What the broad fit leaves, solved exactly in each neighbourhood."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from pfnbench.models.kernel.algebra import dot_products, factorise, solve
from pfnbench.models.kernel.gram import Kernel, Moments, Points, predict
from pfnbench.models.kernel.held_out import leave_out
from pfnbench.models.kernel.long.cover import Cover
from pfnbench.models.kernel.problem import Problem
from pfnbench.models.kernel.symmetric import strips
from pfnbench.models.kernel.targets import Targets


@dataclass(frozen=True)
class Neighbourhood:
    """The remainder's factorised kernel matrix on some rows, of which those of the track record come last."""

    rows: Tensor
    points: Points
    factor: Tensor
    columns: Tensor  # [rows, targets]: the readings
    noise: Tensor
    coefficients: Tensor

    @property
    def nbytes(self) -> int:
        return self.factor.nbytes + sum(part.nbytes for part in self.points.places)


@dataclass(frozen=True)
class Remainder:
    """A neighbourhood is solved when it is first needed, and kept while the solved ones take under `kept_bytes`."""

    problem: Problem
    kernel: Kernel
    cover: Cover
    features: Tensor  # [rows, landmarks]
    broad: Moments  # the broad fit at every row
    targets: Targets
    recorded: Tensor  # [rows]: which are in the track record
    kept_bytes: float
    solved: dict[int, Neighbourhood] = field(default_factory=dict)

    def neighbourhood(self, index: int) -> Neighbourhood:
        if index in self.solved:
            return self.solved[index]
        rows = self.cover.members[index]
        rows = rows[self.recorded[rows].byte().argsort(stable=True)]
        points, features = self.kernel.place(self.problem.context_rows(rows)), self.features[rows]
        remainder = self.kernel.lower_triangle(points)
        for down, across in strips(len(rows)):
            remainder[down, across] -= dot_products(features[down], features[across])
        broad, targets, weight = self.broad[rows], self.targets[rows], self.problem.table.weight[rows]

        # A first solve predicts each row from its neighbours, which is what the readings need.
        noise = self.kernel.row_noise(targets.extra_noise, weight).float() + broad.variance
        factor, jitter = factorise(remainder.clone, noise)
        residual = targets.columns.float() - broad.mean[:, : targets.columns.shape[1]]
        (local,) = leave_out(factor, solve(factor, residual), residual, noise + jitter)
        mean = targets.columns - residual + local.mean
        held_out = Moments(mean, local.variance + broad.variance + self.kernel.noise).to(mean.dtype)

        columns, noise = self.problem.readings(self.problem.revised(targets, held_out), held_out, rows)
        columns, noise = columns.float(), noise.float() + broad.variance
        factor, jitter = factorise(remainder.clone, noise)
        solved = Neighbourhood(rows, points, factor, columns, noise + jitter, solve(factor, columns - broad.mean))
        if len(self.solved) * solved.nbytes < self.kept_bytes:
            self.solved[index] = solved
        return solved

    def predict(self, points: Points, features: Tensor, unexplained: Tensor, home: Tensor) -> Moments:
        """Each query by its `home` neighbourhood. `unexplained` is the variance that its `features` leave."""
        local = Moments(features.new_empty(len(home), self.broad.mean.shape[1]), torch.empty_like(unexplained))
        for index in home.unique().tolist():
            near, asked = self.neighbourhood(index), (home == index).nonzero()[:, 0]
            cross = self.kernel.parts(points[asked], near.points).total
            cross -= dot_products(features[asked], self.features[near.rows])
            own = predict(near.factor, near.coefficients, cross, unexplained[asked], cross.new_zeros(()))
            local.mean[asked], local.variance[asked] = own.mean, own.variance
        return local

    def leave_out_recorded_rows(self, broad_mean: Tensor, index: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The recorded rows whose home this neighbourhood is, the means and variances of their remainders when left
        out alone and with their copies, and every member's misfit. `broad_mean` is of a fit that saw none of them."""
        near = self.neighbourhood(index)
        residual = near.columns - broad_mean[near.rows]
        coefficients, last = solve(near.factor, residual), slice(int((~self.recorded[near.rows]).sum()), None)
        local = leave_out(
            near.factor[last, last], coefficients[last], residual[last], near.noise[last], near.points.key[last]
        )
        own = self.cover.home[near.rows[last]] == index
        means = torch.stack([local[0].mean, local[-1].mean], 1)
        variances = torch.stack([local[0].variance, local[-1].variance], 1)
        return near.rows[last][own], means[own], variances[own], coefficients[:, 0] * residual[:, 0]
