"""Suites on this machine: scikit-learn's tables, a folder with a manifest, or one file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn import datasets

from pfnbench.tables.reading import read_table, read_text_table
from pfnbench.tables.targets import read_labelled
from pfnbench.tasks.task import Fold, Limits, Suite, Task, assigned_folds

BUNDLED = {
    "iris": ("classification", datasets.load_iris),
    "wine": ("classification", datasets.load_wine),
    "breast_cancer": ("classification", datasets.load_breast_cancer),
    "digits": ("classification", datasets.load_digits),
    "diabetes": ("regression", datasets.load_diabetes),
}
MANIFEST_COLUMNS = ["name", "kind", "file", "target"]


def _within(tasks: list[Task], limits: Limits) -> Suite:
    return Suite([task for task in tasks if limits.admit(task.name, len(task.x), task.x.shape[1], task.classes)])


def bundled(seed: int, splits: int, **limit_settings: Any) -> Suite:
    limits = Limits(**limit_settings)
    limits.check_names(list(BUNDLED))
    tables = ((name, kind, load(return_X_y=True, as_frame=True)) for name, (kind, load) in BUNDLED.items())
    return _within([Task.from_table(name, kind, x, y, splits, seed) for name, kind, (x, y) in tables], limits)


def read_manifest(path: str | Path) -> dict[str, dict[str, str]]:
    file = Path(path).expanduser() / "manifest.csv"
    manifest = read_text_table(file)
    if set(MANIFEST_COLUMNS) - set(manifest) or manifest[MANIFEST_COLUMNS].isna().any(axis=None):
        raise ValueError(f"Every row of {file} needs {', '.join(MANIFEST_COLUMNS)}.")
    if manifest["name"].duplicated().any():
        raise ValueError(f"{file} names {manifest['name'][manifest['name'].duplicated()].iloc[0]!r} twice.")
    return {
        row["name"]: row
        | {"file": str(file.parent / row["file"]), "folds": str(file.parent / "folds" / Path(row["file"]).name)}
        for row in manifest.to_dict("records")
    }


def own_folds(row: dict[str, str], rows: int) -> list[Fold] | None:
    """The folds that a folder keeps for one of its tables, if it does."""
    path = Path(row["folds"])
    if not path.exists():
        return None
    assignment = pd.DataFrame(read_table(path)).to_numpy(float)
    if len(assignment) != rows:
        raise ValueError(f"{path} has {len(assignment)} rows, but {row['name']} has {rows} with a target.")
    return assigned_folds(assignment)


def folder(
    seed: int,
    splits: int,
    path: str,
    categorical: Sequence[str] = (),
    decimal: str | None = None,
    **limit_settings: Any,
) -> Suite:
    manifest, limits = read_manifest(str(path)), Limits(**limit_settings)
    limits.check_names(list(manifest))
    tasks = []
    for name, row in manifest.items():
        if limits.only is None or name in limits.only:
            table = read_labelled(Path(row["file"]), row["target"], row["kind"], categorical, decimal)
            folds = own_folds(row, len(table.y))
            tasks.append(Task.from_table(name, table.kind, table.x, table.y, splits, seed, folds))
    return _within(tasks, limits)


def file(
    seed: int, splits: int, path: str, target: str, kind: str | None, categorical: Sequence[str], decimal: str | None
) -> Suite:
    source = Path(str(path)).expanduser()
    table = read_labelled(source, str(target), kind, categorical, decimal)
    notes = [] if kind else [f"{target} was taken as {table.kind}; suite.kind changes that."]
    return Suite([Task.from_table(source.stem, table.kind, table.x, table.y, splits, seed)], notes)
