"""Ways to cut a table into folds, so that a test row never has its answer among the training rows."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold, TimeSeriesSplit

# The training rows and the test rows.
Fold = tuple[np.ndarray, np.ndarray]
DEFAULT_SPLITS = 10


def seeded_folds(y: np.ndarray, kind: str, splits: int, seed: int) -> list[Fold]:
    """Shuffles the rows into `splits` folds, stratified where the classes are large enough.

    Args:
        y: [rows], or [rows, outputs] for regression.
        kind: "classification" or "regression".
        splits: The number of folds.
        seed: Of the shuffle.

    Returns:
        Each fold's training rows and test rows.

    Example:
        (train, test), *others = seeded_folds(np.arange(20.0), "regression", splits=5, seed=0)
    """
    if len(y) < splits:
        raise ValueError(f"{len(y)} rows are too few for {splits} folds.")
    stratified = kind == "classification" and np.unique(y, return_counts=True)[1].max() >= splits
    with warnings.catch_warnings(action="ignore"):
        return list((StratifiedKFold if stratified else KFold)(splits, shuffle=True, random_state=seed).split(y, y))


def refuse_splits(splits: int, why: str) -> None:
    """For a suite whose folds are given."""
    if splits != DEFAULT_SPLITS:
        raise ValueError(f"splits={splits} would have no effect, since {why}. folds=N runs the first N.")


def assigned_folds(assignment: np.ndarray) -> list[Fold]:
    """Folds from [rows, repeats], which holds the fold that tests each row, repeat by repeat.

    A row marked -1 is only ever trained on, and one marked NaN is not used in that repeat.
    """
    return [
        (np.flatnonzero((repeat != fold) & ~np.isnan(repeat)), np.flatnonzero(repeat == fold))
        for repeat in assignment.T
        for fold in np.unique(repeat[repeat >= 0])
    ]


def assignment_of(folds: list[Fold], rows: int) -> np.ndarray:
    """The inverse of `assigned_folds`. Folds that partition the same rows share a column."""
    repeats: list[np.ndarray] = []
    for train, test in folds:
        repeat = np.full(rows, np.nan)
        repeat[train] = repeat[test] = -1
        if repeats and (np.isnan(repeat) == np.isnan(repeats[-1])).all() and (repeats[-1][test] == -1).all():
            repeat = repeats.pop()
        repeat[test] = np.nanmax(repeat) + 1
        repeats.append(repeat)
    return np.column_stack(repeats)


def copy_groups(x: pd.DataFrame, y: np.ndarray) -> np.ndarray | None:
    """A number for each distinct row, if the table has more copies than chance explains; else None.

    Where columns have few values, rows coincide by themselves. Then they also coincide once each column is shuffled on
    its own, or differ in a single column about as often as in none. Rows that were copied do neither.
    """
    rng = np.random.default_rng(0)
    columns = [*(column for _, column in x.items()), *y.reshape(len(y), -1).T]
    # Each value gets a random 64-bit number, and a row the sum of its cells', so a column can be taken out again.
    marks = rng.integers(2**64, size=len(y) + 1, dtype=np.uint64)
    cells = [rng.permutation(marks)[pd.factorize(column)[0]] for column in columns]
    rows = np.sum(cells, axis=0)
    distinct = len(pd.unique(rows))
    copies = len(rows) - distinct
    if copies <= 2 * (len(rows) - len(pd.unique(np.sum([rng.permutation(column) for column in cells], axis=0)))):
        return None
    near_copies = sum(distinct - len(pd.unique(rows - column)) for column in cells)
    return pd.factorize(rows)[0] if copies > near_copies else None


@dataclass(frozen=True)
class Splitter:
    """Shuffles rows, or whole `groups` of them; with `times`, tests only on rows later than all training rows.

    Attributes:
        groups: [rows], equal for rows that must share a fold.
        times: [rows], anything that sorts in the order of time.

    Example:
        Task.from_table("visits", "regression", x, y, 5, 0, splitter=Splitter(groups=patients))
    """

    groups: np.ndarray | None = None
    times: np.ndarray | None = None

    def among(self, rows: np.ndarray) -> "Splitter":
        return Splitter(*(None if part is None else part[rows] for part in (self.groups, self.times)))

    def folds(self, y: np.ndarray, kind: str, splits: int, seed: int) -> list[Fold]:
        """At most `splits` folds: fewer if there are fewer rows, groups or times."""
        if self.times is not None:
            moments, moment = np.unique(self.times, return_inverse=True)
            if len(moments) < 3:
                return [(np.flatnonzero(moment == 0), np.flatnonzero(moment == 1))][: len(moments) - 1]
            blocks = TimeSeriesSplit(min(splits, len(moments) - 1)).split(moments)
            # The latest come first, so that running only the first few folds trains on most of the table.
            return [(np.flatnonzero(moment < test[0]), np.flatnonzero(np.isin(moment, test))) for _, test in blocks][
                ::-1
            ]
        splits = min(splits, len(y) if self.groups is None else len(np.unique(self.groups)))
        if splits < 2:
            return []
        if self.groups is None:
            return seeded_folds(y, kind, splits, seed)
        stratified = kind == "classification" and np.bincount(y).max() >= splits
        splitter = (StratifiedGroupKFold if stratified else GroupKFold)(splits, shuffle=True, random_state=seed)
        with warnings.catch_warnings(action="ignore"):
            return list(splitter.split(y, y, self.groups))

    def scorable_folds(self, y: np.ndarray, kind: str, splits: int, seed: int) -> list[Fold]:
        """As many folds, up to `splits`, as can all be scored: each side has two classes, or two rows."""

        def scorable(fold: Fold) -> bool:
            return all(len(np.unique(y[rows]) if kind == "classification" else rows) > 1 for rows in fold)

        for count in range(min(splits, len(y)), 1, -1):
            folds = self.folds(y, kind, count, seed)
            kept = list(filter(scorable, folds))
            if kept and (len(kept) == len(folds) or self.times is not None):
                return kept
        return []
