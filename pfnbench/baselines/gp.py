"""A Gaussian process, fitted by marginal likelihood."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from gpytorch import constraints, kernels
from linear_operator.utils.cholesky import psd_safe_cholesky
from scipy.optimize import minimize
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from pfnbench.baselines.method import Method
from pfnbench.baselines.normal import NormalRegressor
from pfnbench.baselines.preprocessing import dense_numbers
from pfnbench.tasks import Task

NOISE_FLOOR = 1e-10
# Labels are never noise-free; without this, copies of rows pull the fit to pure interpolation.
LABEL_NOISE_FLOOR = 0.15
LOG_NOISE_BOUNDS, LOG_SCALE_BOUNDS = (-25, 2), (-3, 12)


class ExactGP(torch.nn.Module):
    """A GPyTorch ARD kernel in float64, solved by dense Cholesky. All columns of y share it."""

    def __init__(self, features: int, kernel: str, noise_floor: float) -> None:
        super().__init__()
        self.noise_floor = noise_floor
        by_log = {"transform": torch.exp, "inv_transform": torch.log}
        shape = {"ard_num_dims": features, "lengthscale_constraint": constraints.Positive(**by_log)}
        base = kernels.RBFKernel(**shape) if kernel == "rbf" else kernels.MaternKernel(2.5, **shape)
        self.kernel = kernels.ScaleKernel(base, outputscale_constraint=constraints.Positive(**by_log))
        self.log_noise = torch.nn.Parameter(torch.tensor(-1.0))
        self.double()
        base.lengthscale = 1.5 * features**0.5

    @property
    def noise(self) -> Tensor:
        return self.log_noise.exp() + self.noise_floor + 1e-13 * self.kernel.outputscale

    def gram(self, x: Tensor) -> Tensor:
        return self.kernel.forward(x, x) + self.noise * torch.eye(len(x))

    def fit(self, x: Tensor, y: Tensor, tolerance: float, spread: float) -> None:
        """L-BFGS, until an iteration gains less than `tolerance` nats for each value of y.

        A normal prior holds the log lengthscales within about `spread` of each other; unchecked, ARD overfits.
        """

        def objective(vector: np.ndarray) -> tuple[float, np.ndarray]:
            vector_to_parameters(torch.tensor(vector), self.parameters())
            gram = self.gram(x)
            factor, failed = torch.linalg.cholesky_ex(gram.detach())
            if failed:
                return 1e6, np.zeros_like(vector)
            precision = torch.cholesky_inverse(factor)
            weights = precision @ y
            loss = (weights * y).sum() / 2 + y.shape[1] * factor.diagonal().log().sum()
            # The closed-form gradient by the matrix is several times cheaper than differentiating the factorisation.
            by_gram = (y.shape[1] * precision - weights @ weights.T) / 2
            logs = self.kernel.base_kernel.raw_lengthscale
            penalty = y.shape[1] * ((logs - logs.mean()) / spread).square().sum() / 2
            gradient = parameters_to_vector(
                torch.autograd.grad((gram * by_gram).sum() + penalty, list(self.parameters()))
            )
            return (loss + penalty).item() / y.numel(), gradient.numpy() / y.numel()

        start = parameters_to_vector(self.parameters()).detach().numpy()
        options = {"ftol": tolerance, "maxiter": 300}
        best = minimize(
            objective,
            start,
            jac=True,
            method="L-BFGS-B",
            bounds=[LOG_NOISE_BOUNDS] + [LOG_SCALE_BOUNDS] * (len(start) - 1),
            options=options,
        )
        vector_to_parameters(torch.tensor(best.x), self.parameters())

    @torch.no_grad()
    def condition(self, x: Tensor, y: Tensor) -> None:
        self.x, self.factor = x, psd_safe_cholesky(self.gram(x), max_tries=9)
        self.weights = torch.cholesky_solve(y, self.factor)

    @torch.no_grad()
    def moments(self, x: Tensor) -> tuple[Tensor, Tensor]:
        cross = self.kernel.forward(x, self.x)
        explained = torch.linalg.solve_triangular(self.factor, cross.T, upper=False).square().sum(0)
        mean, variance = cross @ self.weights, (self.kernel.outputscale - explained).relu() + self.noise
        return mean, variance.sqrt()[:, None].expand_as(mean)


@dataclass(frozen=True)
class FittedGP(Method):
    """Hyperparameters come from at most `fit_rows` rows; the posterior uses them all. Outputs get a GP each, or with
    `shared` one kernel between them."""

    kernel: Literal["matern52", "rbf"] = "matern52"
    shared: bool = False
    fit_rows: int = 1000
    tolerance: float = 1e-4
    spread: float = 0.7
    multi_output = True

    def __post_init__(self) -> None:
        if self.kernel not in ("matern52", "rbf"):
            raise ValueError(f"The GP's kernel is matern52 or rbf; got {self.kernel!r}.")
        if min(self.fit_rows, self.tolerance, self.spread) <= 0:
            raise ValueError("The GP's fit_rows, tolerance and spread must be positive.")

    def build(self, task: Task, seed: int, threads: int) -> Any:
        return (GPClassifier if task.classes else GPRegressor)(self, seed, task.column_types)

    def fitted(self, x: np.ndarray, y: np.ndarray, seed: int, noise_floor: float = NOISE_FLOOR) -> ExactGP:
        inputs, targets = torch.tensor(x), torch.tensor(y)
        sample = np.random.default_rng(seed).permutation(len(x))[: self.fit_rows]
        process = ExactGP(x.shape[1], self.kernel, noise_floor)
        process.fit(inputs[sample], targets[sample], self.tolerance, self.spread)
        process.condition(inputs, targets)
        return process


class GPRegressor(NormalRegressor):
    def __init__(self, method: FittedGP, seed: int, column_types: dict | None = None) -> None:
        self.method, self.seed, self.column_types = method, seed, column_types

    def fit(self, X: Any, y: np.ndarray) -> "GPRegressor":
        self.prepare_ = dense_numbers(self.column_types)
        x = self.prepare_.fit_transform(X, y)
        self.shift_, self.scale_ = y.mean(0), y.std(0) + 1e-30
        columns = ((y - self.shift_) / self.scale_).reshape(len(y), -1)
        groups = [columns] if self.method.shared else np.split(columns, columns.shape[1], axis=1)
        self.processes_ = [self.method.fitted(x, group, self.seed) for group in groups]
        return self

    def moments(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        x = torch.tensor(self.prepare_.transform(X))
        answers = zip(*(process.moments(x) for process in self.processes_), strict=True)
        mean, std = (torch.cat(parts, 1).numpy().reshape(len(x), *self.shift_.shape) for parts in answers)
        return mean * self.scale_ + self.shift_, std * self.scale_


class GPClassifier(ClassifierMixin, BaseEstimator):
    """Regression on one-hot labels, then a logistic regression on its leave-one-out predictions."""

    def __init__(self, method: FittedGP, seed: int, column_types: dict | None = None) -> None:
        self.method, self.seed, self.column_types = method, seed, column_types

    def fit(self, X: Any, y: np.ndarray) -> "GPClassifier":
        self.prepare_ = dense_numbers(self.column_types)
        self.classes_ = np.unique(y)
        labels = (y[:, None] == self.classes_).astype(float)
        labels = (labels - labels.mean(0)) / (math.sqrt(labels.var(0).mean()) + 1e-9)
        self.process_ = self.method.fitted(self.prepare_.fit_transform(X, y), labels, self.seed, LABEL_NOISE_FLOOR)
        residuals = self.process_.weights / torch.cholesky_inverse(self.process_.factor).diagonal()[:, None]
        held_out = labels - residuals.numpy()
        self.calibration_ = make_pipeline(StandardScaler(), LogisticRegression(max_iter=500)).fit(held_out, y)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        mean = self.process_.moments(torch.tensor(self.prepare_.transform(X)))[0]
        return self.calibration_.predict_proba(mean.numpy())
