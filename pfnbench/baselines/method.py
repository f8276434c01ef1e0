"""The method contract."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from pfnbench.fingerprint import fingerprint
from pfnbench.scoring.registry import KINDS
from pfnbench.tasks import Task

Space = dict[str, Any]


def plain(value: Any) -> Any:
    """Values that JSON can hold, and that are the same in every process."""
    if isinstance(value, Mapping):
        return {str(name): plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple | range) or (isinstance(value, np.ndarray) and value.ndim):
        return [plain(item) for item in value]
    if hasattr(value, "dist") and hasattr(value, "kwds"):  # a SciPy distribution
        return [value.dist.name, plain(value.args), plain(value.kwds)]
    if value is None or isinstance(value, str | int | float):
        return value
    if type(value).__repr__ is object.__repr__:
        return [type(value).__qualname__, plain(vars(value))]
    return getattr(value, "__qualname__", None) or repr(value)


@dataclass(frozen=True)
class Method(ABC):
    """Builds scikit-learn estimators, which get raw DataFrames and class indices.

    A regressor may also offer `predict_quantiles(X, levels)` and `predict_log_density(X, y)`. The fields of a subclass
    are its settings.

    Example:
        class Neighbours(Method):
            def build(self, task, seed, threads):
                return on_dense_numbers(task, KNeighborsClassifier() if task.classes else KNeighborsRegressor())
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

    def start(self, task: Task) -> None:  # noqa: B027
        """Runs once before any cell, after `build`. If either raises, the evaluation stops."""

    def code(self) -> list[Any]:
        """The classes and functions from which all the code that predicts can be reached."""
        from pfnbench.baselines import tuner

        return [type(self), tuner.configured, tuner.search, tuner.best_params]

    def identity(self) -> dict[str, Any]:
        """Plain values that change whenever the method's scores could."""
        made_by = fingerprint(self.code())
        return {
            "class": type(self).__name__,
            "settings": plain({item.name: getattr(self, item.name) for item in fields(self)}),
            "search space": plain([self.space(kind) for kind in KINDS]),
            "libraries": made_by.libraries,
            "code": made_by.code,
        }

    def settings(self) -> dict[str, Any]:
        """Columns for the scores, by which a report can group."""
        return {}
