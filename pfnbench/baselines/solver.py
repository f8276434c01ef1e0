"""The exact solver as a method of the power-flow suite, so that its time stands beside the surrogates'."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin

from pfnbench.baselines.method import Method
from pfnbench.tasks import Task
from pfnbench.tasks.network import Network
from pfnbench.tasks.powerflow import PowerFlowTask


class SolvedPowerFlow(RegressorMixin, BaseEstimator):
    """Ignores the context: it has the network, which the other methods lack."""

    def __init__(self, network: Network, output: str, columns: np.ndarray) -> None:
        self.network, self.output, self.columns = network, output, columns

    def fit(self, X: Any, y: np.ndarray) -> "SolvedPowerFlow":
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self.network.solve(X.to_numpy())[self.output][:, self.columns]


class ExactSolver(Method):
    multi_output = True

    def build(self, task: Task, seed: int, threads: int) -> SolvedPowerFlow:
        assert isinstance(task, PowerFlowTask)
        return SolvedPowerFlow(task.network, task.output, task.columns)

    def unsupported(self, task: Task) -> str | None:
        if not isinstance(task, PowerFlowTask):
            return "the task is no power flow"
        if not task.x.columns.equals(task.network.base.index) or task.x.isna().any(axis=None):
            return "the network's inputs are not all there"
        return None
