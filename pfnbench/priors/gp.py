"""Gaussian-process priors, with the exact posterior given the hyperparameters that were drawn."""

from dataclasses import dataclass, replace

import torch
from gpytorch import kernels
from torch import Tensor

from pfnbench.priors.base import Batch
from pfnbench.priors.draws import Draws, Range
from pfnbench.priors.functions import FunctionPrior

MATERN_ORDERS = {"matern12": 0.5, "matern32": 1.5, "matern52": 2.5}


@dataclass(frozen=True)
class GPPrior(FunctionPrior):
    """`ard` spreads the columns' log lengthscales by up to that much. With `per_dimension`, the lengthscale grows with
    the root of the width, which keeps wide tables learnable."""

    kernel: str = "rbf"
    lengthscale: Range = 0.6
    ard: float = 0.0
    per_dimension: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.kernel not in ("rbf", *MATERN_ORDERS):
            raise ValueError(f"Unknown kernel {self.kernel!r}; choose from rbf, {', '.join(MATERN_ORDERS)}.")

    def sample(self, generator: torch.Generator) -> Batch:
        draws = Draws(generator)
        x, rows = self.inputs(draws)
        # GPyTorch's own sampling approximates above 800 rows, so take its dense kernel and factorise it here.
        with torch.no_grad():
            covariance = torch.stack([self.covariance(draws, table) for table in x]) * self.signal_variance
        noise = x.new_tensor([draws.scale(self.noise_variance) for _ in x])
        covariance.diagonal(dim1=1, dim2=2).add_(noise[:, None])

        # Context and queries share one factor, whose lower blocks are the posterior.
        factor = torch.linalg.cholesky(covariance)
        white = draws.normal(*x.shape[:2], self.outputs).double()
        mean = factor[:, rows:, :rows] @ white[:, :rows]
        std = factor[:, rows:, rows:].norm(dim=-1, keepdim=True).expand_as(mean)
        return replace(Batch.split(x, factor @ white, rows), exact_mean=mean, exact_std=std)

    def covariance(self, draws: Draws, x: Tensor) -> Tensor:
        features = x.shape[1]
        lengthscale = draws.scale(self.lengthscale) * (features**0.5 if self.per_dimension else 1)
        scaled = x / lengthscale / (draws.normal(features) * self.ard * draws.random()).exp()
        return dense(self.kernel, scaled)


def dense(name: str, x: Tensor) -> Tensor:
    """A GPyTorch kernel with unit lengthscale and period."""
    if name == "rbf":
        kernel = kernels.RBFKernel().double()
    elif name == "periodic":
        kernel = kernels.PeriodicKernel().double().initialize(period_length=1.0)
    else:
        kernel = kernels.MaternKernel(nu=MATERN_ORDERS[name]).double()
    return kernel.initialize(lengthscale=1.0).forward(x, x)


@dataclass(frozen=True)
class CompositionalPrior(GPPrior):
    """Random sums and products of RBF, Matérn, periodic and linear kernels."""

    lengthscale: Range = (0.15, 1.0)
    max_terms: int = 3

    def covariance(self, draws: Draws, x: Tensor) -> Tensor:
        total = self._term(draws, x)
        for _ in range(draws.randint(2, self.max_terms) - 1):
            term = self._term(draws, x)
            total = total * term if draws.chance(0.5) else torch.lerp(total, term, draws.uniform(0.2, 0.8))
        return total

    def _term(self, draws: Draws, x: Tensor) -> Tensor:
        name = draws.choice(("rbf", "matern32", "periodic", "periodic", "linear"))
        if name == "linear":
            centred = x - draws.unit(x.shape[1])
            return centred @ centred.T * 6 / x.shape[1]
        columns = x[:, [draws.randrange(x.shape[1])]] if name == "periodic" else x
        return dense(name, columns / draws.scale(self.lengthscale))
