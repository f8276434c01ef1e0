"""A table with its folds, and a suite of them."""

import hashlib
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from pfnbench.tables.cells import warn
from pfnbench.tables.schema import settled_types
from pfnbench.tasks.folds import Fold, Splitter


def _scorable_folds(name: str, kind: str, y: np.ndarray, splitter: Splitter, splits: int, seed: int) -> list[Fold]:
    folds = splitter.scorable_folds(y, kind, splits, seed)
    if len(folds) < splits:
        causes = [f"it has {len(y)} rows"]
        for unit, values in (("groups", splitter.groups), ("distinct times", splitter.times)):
            causes += [] if values is None else [f"{len(np.unique(values))} {unit}"]
        if kind == "classification":
            causes.append(f"only {len(y) - np.bincount(y).max()} rows outside its commonest class")
        need = f"both sides of a fold need two {'classes' if kind == 'classification' else 'rows'}"
        if not folds:
            raise ValueError(f"{name} cannot be cut into folds that can be scored: {', '.join(causes)}, and {need}.")
        warn(f"{name} has {len(folds)} folds, not {splits}: {', '.join(causes)}, and {need}.")
    return folds


@dataclass(frozen=True, eq=False)
class Task:
    """A table to predict, with its folds.

    Attributes:
        name: Unique within its suite.
        kind: classification or regression.
        x: [rows, features]. Columns of numbers and of the category dtype are taken as they are.
        y: [rows] class indices or floats, or [rows, outputs] floats.
        folds: Each fold's training rows and test rows.
        posterior: Each row's exact mean and standard deviation given the training rows, where that is known.
        published_folds: The benchmark whose official folds these are, if any.
        class_names: The label of each class index.
        source_rows: Each row's place in the user's file, from 0, where some rows were left out.
        text_columns: The columns of `x` that hold free text.
        splitter: What the folds keep apart, which tuning must keep apart too.
        types_settled: If False, each method decides from the training rows what the columns are.

    Example:
        >>> x = pd.DataFrame({"area": range(20)})
        >>> len(Task.from_table("houses", "regression", x, 2 * x["area"], splits=5, seed=0).folds)
        5
    """

    name: str
    kind: str
    x: pd.DataFrame
    y: np.ndarray
    folds: list[Fold]
    posterior: tuple[np.ndarray, np.ndarray] | None = None
    published_folds: str = ""
    class_names: list[str] | None = None
    source_rows: np.ndarray | None = None
    text_columns: tuple[Hashable, ...] = ()
    splitter: Splitter = field(default_factory=Splitter)
    types_settled: bool = True

    @classmethod
    def from_table(
        cls,
        name: str,
        kind: str,
        x: pd.DataFrame,
        target: pd.Series | pd.DataFrame,
        splits: int,
        seed: int,
        folds: list[Fold] | None = None,
        splitter: Splitter | None = None,
    ) -> "Task":
        """A task from a frame and its target, which may hold any labels.

        Without `folds`, the `splitter` cuts up to `splits` folds that can be scored. By default it shuffles the rows.
        """
        y, labels = (
            pd.factorize(target.astype(str), sort=True) if kind == "classification" else (target.to_numpy(float), None)
        )
        if len(np.unique(y)) < 2:
            raise ValueError(f"The target of {name} has one value, so there is nothing to score.")
        splitter = splitter or Splitter()
        folds = folds or _scorable_folds(name, kind, y, splitter, splits, seed)
        names = None if labels is None else list(labels)
        return cls(name, kind, x.reset_index(drop=True), y, folds, class_names=names, splitter=splitter)

    @property
    def classes(self) -> int:
        """The number of classes, or 0 for regression."""
        return int(self.y.max()) + 1 if self.kind == "classification" else 0

    @property
    def column_types(self) -> dict[Hashable, str]:
        """For a method's encoder, so that every method and fold takes the columns for the same."""
        return settled_types(self.x, self.text_columns) if self.types_settled else {}

    def inner_folds(self, rows: np.ndarray, splits: int, seed: int) -> list[Fold]:
        """Folds of some training rows, for tuning, as rows of the whole table."""
        folds = self.splitter.among(rows).folds(self.y[rows], self.kind, splits, seed)
        if not folds:
            raise ValueError(f"The training rows of {self.name} are too few to tune on.")
        return [(rows[fitted], rows[held]) for fitted, held in folds]

    @cached_property
    def traits(self) -> dict[str, int | bool | str]:
        numeric = self.x.select_dtypes(["number", "bool", "datetime", "datetimetz"]).shape[1]
        return {
            "rows": len(self.x),
            "features": self.x.shape[1],
            "classes": self.classes,
            "has_categorical": numeric < self.x.shape[1],
            "has_missing": bool(self.x.isna().to_numpy().any()),
            "published_folds": self.published_folds,
        }

    @cached_property
    def digest(self) -> str:
        content = pd.util.hash_pandas_object(self.x, index=False).to_numpy().tobytes() + self.y.tobytes()
        return hashlib.sha256(content + repr([self.kind, *map(str, self.x.dtypes)]).encode()).hexdigest()


@dataclass(frozen=True)
class Suite:
    """What a suite's function returns.

    Attributes:
        tasks: Its tables, each with a name of its own.
        notes: Sentences for the report, such as which tables were skipped.

    Example:
        def my_suite(seed, splits):
            x, y = load_diabetes(return_X_y=True, as_frame=True)
            return Suite([Task.from_table("diabetes", "regression", x, y, splits, seed)])
    """

    tasks: list[Task]
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Limits:
    """Which of a suite's tables to keep; None is no limit."""

    max_rows: int | None = None
    max_features: int | None = None
    max_classes: int | None = None
    only: list[str] | None = None

    def admit(self, name: str, rows: float, features: float, classes: float) -> bool:
        sizes = ((rows, self.max_rows), (features, self.max_features), (classes, self.max_classes))
        return (self.only is None or name in self.only) and not any(limit and size > limit for size, limit in sizes)

    def check_names(self, available: list[str]) -> None:
        if unknown := sorted(set(self.only or ()) - set(available)):
            raise ValueError(f"The suite has no table {unknown[0]!r}. It has {', '.join(available)}.")
