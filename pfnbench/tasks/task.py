"""A table with its folds, and a suite of them."""

import hashlib
import warnings
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold, StratifiedKFold

Fold = tuple[np.ndarray, np.ndarray]


def seeded_folds(y: np.ndarray, kind: str, splits: int, seed: int) -> list[Fold]:
    """Shuffled, and stratified where the classes are large enough."""
    if len(y) < splits:
        raise ValueError(f"{len(y)} rows are too few for {splits} folds.")
    stratified = kind == "classification" and np.unique(y, return_counts=True)[1].max() >= splits
    with warnings.catch_warnings(action="ignore"):
        return list((StratifiedKFold if stratified else KFold)(splits, shuffle=True, random_state=seed).split(y, y))


def assigned_folds(assignment: np.ndarray) -> list[Fold]:
    """Folds from [rows, repeats], which holds the fold that tests each row, repeat by repeat.

    A row marked -1 is only ever trained on, and one marked NaN is not used in that repeat.
    """
    return [
        (np.flatnonzero((repeat != fold) & ~np.isnan(repeat)), np.flatnonzero(repeat == fold))
        for repeat in assignment.T
        for fold in np.unique(repeat[repeat >= 0])
    ]


@dataclass(frozen=True, eq=False)
class Task:
    """`y` holds class indices, or floats with one column an output. `posterior` is each row's exact mean and standard
    deviation given the training rows, where that is known. `published_folds` names the benchmark whose official folds
    these are, if any."""

    name: str
    kind: str
    x: pd.DataFrame
    y: np.ndarray
    folds: list[Fold]
    posterior: tuple[np.ndarray, np.ndarray] | None = None
    published_folds: str = ""

    @classmethod
    def from_table(
        cls,
        name: str,
        kind: str,
        x: pd.DataFrame,
        target: pd.Series,
        splits: int,
        seed: int,
        folds: list[Fold] | None = None,
    ) -> "Task":
        y = pd.factorize(target.astype(str), sort=True)[0] if kind == "classification" else target.to_numpy(float)
        if len(np.unique(y)) < 2:
            raise ValueError(f"The target of {name} has one value, so there is nothing to score.")
        return cls(name, kind, x.reset_index(drop=True), y, folds or seeded_folds(y, kind, splits, seed))

    @property
    def classes(self) -> int:
        return int(self.y.max()) + 1 if self.kind == "classification" else 0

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
    """`notes` go into the report."""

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
