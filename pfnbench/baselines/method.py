"""The method contract."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from typing import Any

from pfnbench.tasks import Task

Space = dict[str, Any]


@dataclass(frozen=True)
class Method(ABC):
    """Builds scikit-learn estimators, which get raw DataFrames and class indices.

    A regressor may also offer `predict_quantiles(X, levels)` and `predict_log_density(X, y)`.
    """

    multi_output = False

    @abstractmethod
    def build(self, task: Task, seed: int, threads: int) -> Any:
        """The estimator at its defaults."""

    def space(self, kind: str) -> Space:
        """Lists or SciPy distributions for `set_params`. A method without any is not tuned."""
        return {}

    def unsupported(self, task: Task) -> str | None:
        """Why the method cannot take the task, if it cannot."""
        return None

    def identity(self) -> Any:
        """Plain values that change whenever the method's scores could."""
        return [type(self).__name__, asdict(self)]

    def settings(self) -> dict[str, Any]:
        """Columns for the scores, by which a report can group."""
        return {}
