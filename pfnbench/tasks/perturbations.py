"""Seeded damage to a task, the same for every method."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, TypeVar

import numpy as np
import pandas as pd
from pydantic import Field

from pfnbench.priors.base import derive_seed
from pfnbench.tasks.task import Task

__all__ = ["PERTURBATIONS"]

Share = Annotated[float, Field(gt=0, le=1)]
Function = TypeVar("Function", bound=Callable[..., Task])
ROWS = {"train": "training rows", "test": "test rows", "both": "all rows"}


@dataclass(frozen=True)
class Perturbation:
    name: str
    function: Callable[..., Task]
    level_name: str
    below: float
    where: tuple[str, ...]
    kinds: tuple[str, ...]

    def check(self, level: Any) -> None:
        if not (isinstance(level, int | float) and 0 <= level < self.below):
            limit = "0 or more" if math.isinf(self.below) else f"from 0 to below {self.below:g}"
            raise ValueError(f"A level of perturb.{self.name} is a {self.level_name}, {limit}; got {level!r}.")


class Perturbations(dict[str, Perturbation]):
    """The perturbations, by name."""

    def register(
        self,
        name: str,
        level_name: str = "level",
        below: float = math.inf,
        where: Sequence[str] = ("both", "train", "test"),
        kinds: Sequence[str] = ("classification", "regression"),
    ) -> Callable[[Function], Function]:
        """Registers `function(task, level, rng, ...) -> Task`, whose further arguments become settings of `perturb`.

        Args:
            name: Its levels are given as `perturb.NAME=[...]`.
            level_name: The title of the level's axis.
            below: Levels lie from 0 to below this.
            where: The values of `perturb.where` that it takes, the default first. The function damages every row, and
                those that are to be spared are then put back, so one that adds or drops columns takes only `both`.
            kinds: The kinds of task that it applies to.

        Example:
            @PERTURBATIONS.register("rounding", "step")
            def rounding(task, step, rng):
                return replace(task, x=(task.x / step).round() * step)
        """

        def add(function: Function) -> Function:
            self[name] = Perturbation(name, function, level_name, below, tuple(where), tuple(kinds))
            return function

        return add


PERTURBATIONS = Perturbations()


@PERTURBATIONS.register("uninformative", "share of the columns", 1, ["both"])
def uninformative(task: Task, share: float, rng: np.random.Generator) -> Task:
    """Shuffled copies of real columns, until they are `share` of the final columns."""
    rows, features = task.x.shape
    copies = {
        f"uninformative {index}": task.x.iloc[rng.permutation(rows), rng.integers(features)].reset_index(drop=True)
        for index in range(round(features * share / (1 - share)))
    }
    x = pd.concat([task.x, pd.DataFrame(copies)], axis=1)
    return replace(task, x=x.iloc[:, rng.permutation(x.shape[1])])


@PERTURBATIONS.register("outliers", "largest factor")
def outliers(task: Task, factor: float, rng: np.random.Generator, outlier_share: Share = 0.02) -> Task:
    """Each numeric cell, with probability `outlier_share`, times a uniform number up to `factor`."""
    x = task.x.copy()
    for name in x.select_dtypes("number", "timedelta"):
        hit = rng.random(len(x)) < outlier_share
        x[name] = x[name].astype(float) * np.where(hit, rng.random(len(x)) * factor, 1)
    return replace(task, x=x)


@PERTURBATIONS.register("drop_rows", "share of the training rows", 1, ["train"])
def drop_rows(task: Task, share: float, rng: np.random.Generator) -> Task:
    kept = [np.sort(rng.permutation(train)[: max(2, round(len(train) * (1 - share)))]) for train, _ in task.folds]
    return replace(task, folds=[(train, test) for train, (_, test) in zip(kept, task.folds, strict=True)])


@PERTURBATIONS.register("drop_features", "share of the columns", 1, ["both"])
def drop_features(task: Task, share: float, rng: np.random.Generator) -> Task:
    features = task.x.shape[1]
    return replace(task, x=task.x.iloc[:, np.sort(rng.permutation(features)[: max(1, round(features * (1 - share)))])])


@PERTURBATIONS.register("missing", "share of the cells", 1)
def missing(task: Task, share: float, rng: np.random.Generator) -> Task:
    return replace(task, x=task.x.mask(rng.random(task.x.shape) < share))


@PERTURBATIONS.register("label_noise", "share of the targets", 1, ["train", "test", "both"])
def label_noise(task: Task, share: float, rng: np.random.Generator) -> Task:
    """Each class label, with probability `share`, becomes another class; each quantity, that of a random row."""
    rows, y = len(task.y), task.y.copy()
    hit = rng.random(rows) < share
    wrong = (
        (y + rng.integers(1, task.classes, rows)) % task.classes if task.classes else y[rng.integers(rows, size=rows)]
    )
    y[hit] = wrong[hit]
    return replace(task, y=y)


@PERTURBATIONS.register(
    "target_outliers", "number of standard deviations", where=["train", "test", "both"], kinds=["regression"]
)
def target_outliers(task: Task, distance: float, rng: np.random.Generator, outlier_share: Share = 0.02) -> Task:
    """Each target, with probability `outlier_share`, moves up or down by `distance` standard deviations."""
    hit, sign = rng.random(task.y.shape) < outlier_share, rng.choice([-1, 1], task.y.shape)
    return replace(task, y=task.y + hit * sign * distance * task.y.std(0))


def _only_in(rows: np.ndarray, damaged: Task, task: Task) -> Task:
    """`damaged` in those rows, and `task` in the others."""
    if damaged.x.shape != task.x.shape or not damaged.x.columns.equals(task.x.columns):
        raise ValueError("A perturbation that changes the table's shape must be registered with where=['both'].")
    order = np.arange(len(task.y))
    order[rows] += len(order)
    x = task.x if damaged.x is task.x else pd.concat([task.x, damaged.x]).iloc[order].set_axis(task.x.index)
    return replace(damaged, x=x, y=np.concatenate([task.y, damaged.y])[order])


@dataclass(frozen=True, eq=False)
class Condition:
    """One perturbation at one level. `settings` are those that differ from its defaults, and `repeat` is its seed."""

    perturbation: Perturbation | None
    level: float = 0.0
    where: str = "both"
    settings: dict[str, Any] = field(default_factory=dict)
    repeat: int = 0

    @property
    def label(self) -> str:
        """Differs whenever the damage at one level does."""
        if not self.perturbation:
            return "none"
        details = [ROWS[self.where]] * (self.where != self.perturbation.where[0])
        details += [f"{name}={value}" for name, value in self.settings.items()]
        return self.perturbation.name + (f" ({', '.join(details)})" if details else "")

    def applies_to(self, task: Task) -> bool:
        return not self.perturbation or task.kind in self.perturbation.kinds

    def apply(self, task: Task, fold: int, seed: int) -> Task:
        """The stream does not depend on the level, so a higher level does the same damage and more."""
        if not self.perturbation:
            return task
        rng = np.random.default_rng(derive_seed(task.name, self.perturbation.name, seed + self.repeat))
        damaged = replace(self.perturbation.function(task, self.level, rng, **self.settings), posterior=None)
        if self.where == "both":
            return damaged
        return _only_in(task.folds[fold][self.where == "test"], damaged, task)


CLEAN = Condition(None)
