"""Seeded damage to a task's features, the same for every method. Targets are never touched."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from pfnbench.priors.base import derive_seed
from pfnbench.tasks.task import Task

OUTLIER_SHARE = 0.02


def uninformative(task: Task, share: float, rng: np.random.Generator) -> Task:
    """Shuffled copies of real columns, until they are `share` of the final columns."""
    rows, features = task.x.shape
    copies = {
        f"uninformative {index}": task.x.iloc[rng.permutation(rows), rng.integers(features)].reset_index(drop=True)
        for index in range(round(features * share / (1 - share)))
    }
    x = pd.concat([task.x, pd.DataFrame(copies)], axis=1)
    return replace(task, x=x.iloc[:, rng.permutation(x.shape[1])])


def outliers(task: Task, factor: float, rng: np.random.Generator) -> Task:
    """Each numeric cell, with probability 2%, times a uniform number up to `factor`."""
    x = task.x.copy()
    for name in x.select_dtypes("number"):
        hit = rng.random(len(x)) < OUTLIER_SHARE
        x[name] = x[name].astype(float) * np.where(hit, rng.random(len(x)) * factor, 1)
    return replace(task, x=x)


def drop_rows(task: Task, share: float, rng: np.random.Generator) -> Task:
    """Training rows only."""
    kept = [np.sort(rng.permutation(train)[: max(2, round(len(train) * (1 - share)))]) for train, _ in task.folds]
    return replace(task, folds=[(train, test) for train, (_, test) in zip(kept, task.folds, strict=True)])


def drop_features(task: Task, share: float, rng: np.random.Generator) -> Task:
    features = task.x.shape[1]
    return replace(task, x=task.x.iloc[:, np.sort(rng.permutation(features)[: max(1, round(features * (1 - share)))])])


def missing(task: Task, share: float, rng: np.random.Generator) -> Task:
    return replace(task, x=task.x.mask(rng.random(task.x.shape) < share))


PERTURBATIONS: dict[str, Callable[[Task, float, np.random.Generator], Task]] = {
    function.__name__: function for function in (uninformative, outliers, drop_rows, drop_features, missing)
}


def check_level(name: str, level: float) -> None:
    if not isinstance(level, int | float) or level < 0 or (name != "outliers" and level >= 1):
        meaning = "a factor, 0 or more" if name == "outliers" else "a share, from 0 to below 1"
        raise ValueError(f"A level of perturb.{name} is {meaning}; got {level!r}.")


def perturb(task: Task, name: str, level: float, seed: int) -> Task:
    """The stream does not depend on the level, so a higher level does the same damage and more."""
    if name == "none":
        return task
    rng = np.random.default_rng(derive_seed(task.name, name, seed))
    return replace(PERTURBATIONS[name](task, level, rng), posterior=None)
