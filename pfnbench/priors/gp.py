"""Gaussian-process priors, with the exact posterior given the hyperparameters that were drawn."""

from abc import abstractmethod
from dataclasses import dataclass, replace

import torch
from gpytorch.kernels.kernel import sq_dist
from torch import Tensor

from pfnbench.priors.base import Batch, to_device
from pfnbench.priors.draws import Draws, Range
from pfnbench.priors.functions import FunctionPrior

MATERN_ORDERS = {"matern12": 0.5, "matern32": 1.5, "matern52": 2.5}
CPU = torch.device("cpu")


@dataclass(frozen=True)
class CovariancePrior(FunctionPrior):
    """Draws functions from the Gaussian process whose `covariance` a subclass gives."""

    @abstractmethod
    def covariance(self, draws: Draws, x: Tensor) -> Tensor:
        """[tables, rows, rows], of unit variance. Each table of x has its own hyperparameters."""

    def sample(self, generator: torch.Generator, device: torch.device = CPU) -> Batch:
        """The random numbers are drawn on the CPU, so the batch is the same on any device, up to rounding."""
        draws = Draws(generator)
        x, rows = self.inputs(draws)
        x = to_device(x, device)
        # GPyTorch's own sampling approximates above 800 rows, so the dense covariance is factorised here.
        covariance = self.covariance(draws, x) * self.signal_variance
        noise = torch.tensor([draws.scale(self.noise_variance) for _ in range(self.tables)], dtype=x.dtype)
        covariance.diagonal(dim1=1, dim2=2).add_(to_device(noise[:, None], device))

        # Context and queries share one factor, whose lower blocks are the posterior.
        factor, failed = torch.linalg.cholesky_ex(covariance, check_errors=x.is_cpu)
        white = to_device(draws.normal(*x.shape[:2], self.outputs).double(), device)
        # To raise on a GPU, the host would have to wait for it. Training skips a step whose y is NaN.
        white = white.masked_fill(failed[:, None, None] > 0, torch.nan)
        mean = factor[:, rows:, :rows] @ white[:, :rows]
        std = factor[:, rows:, rows:].norm(dim=-1, keepdim=True).expand_as(mean)
        return replace(Batch.split(x, factor @ white, rows), exact_mean=mean, exact_std=std)


@dataclass(frozen=True)
class GPPrior(CovariancePrior):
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

    def covariance(self, draws: Draws, x: Tensor) -> Tensor:
        lengthscales = torch.stack([self._lengthscales(draws, x.shape[-1]) for _ in range(len(x))])
        return dense(self.kernel, x / to_device(lengthscales[:, None], x.device))

    def _lengthscales(self, draws: Draws, features: int) -> Tensor:
        shared = draws.scale(self.lengthscale) * (features**0.5 if self.per_dimension else 1)
        return shared * (draws.normal(features) * self.ard * draws.random()).exp().double()


def dense(name: str, x: Tensor) -> Tensor:
    """GPyTorch's kernel of that name on x [..., rows, features], with unit lengthscale and period.

    Its `Kernel` classes compare their two arguments on the host, which would stall a GPU. `periodic` takes one feature.
    """
    if name == "periodic":
        return (-2 * (torch.pi * (x - x.mT)).sin().square()).exp()
    squared = sq_dist(x, x, x1_eq_x2=True)
    if name == "rbf":
        return squared.mul_(-0.5).exp_()
    order = MATERN_ORDERS[name]
    distance = (2 * order * squared).sqrt()
    return (1 + (order > 1) * distance + (order > 2) * distance.square() / 3) * (-distance).exp()


@dataclass(frozen=True)
class CompositionalPrior(CovariancePrior):
    """Random sums and products of RBF, Matérn, periodic and linear kernels."""

    lengthscale: Range = (0.15, 1.0)
    max_terms: int = 3

    def covariance(self, draws: Draws, x: Tensor) -> Tensor:
        return torch.stack([self._expression(draws, table) for table in x])

    def _expression(self, draws: Draws, x: Tensor) -> Tensor:
        total = self._term(draws, x)
        for _ in range(draws.randint(2, self.max_terms) - 1):
            term = self._term(draws, x)
            total = total * term if draws.chance(0.5) else torch.lerp(total, term, draws.uniform(0.2, 0.8))
        return total

    def _term(self, draws: Draws, x: Tensor) -> Tensor:
        name = draws.choice(("rbf", "matern32", "periodic", "periodic", "linear"))
        if name == "linear":
            centred = x - to_device(draws.unit(x.shape[1]), x.device)
            return centred @ centred.T * 6 / x.shape[1]
        columns = x[:, draws.randrange(x.shape[1]), None] if name == "periodic" else x
        return dense(name, columns / draws.scale(self.lengthscale))
