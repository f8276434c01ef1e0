"""A suite as a folder: `manifest.csv`, a file for each table, and `folds/` for those that keep their own."""

import hashlib
import re
from collections.abc import Collection
from dataclasses import dataclass, fields
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd

from pfnbench.runs.folder import exclusive
from pfnbench.tables.cells import spell
from pfnbench.tables.layout import Request
from pfnbench.tables.reading import naming, read_cells, read_table
from pfnbench.tables.writing import restore_text, write_csv, write_table
from pfnbench.tasks.folds import Fold, assigned_folds, assignment_of
from pfnbench.tasks.task import Suite, Task

REQUIRED = ["name", "kind", "file", "target"]
# The tables behind the project's published results.
KNOWN_TABLES = Path(str(files("pfnbench.conf"))) / "suite" / "tables.csv"


@dataclass(frozen=True)
class Entry:
    """A row of a manifest. `target` may name several columns, as a|b. A `typed` file's dtypes are final."""

    name: str
    kind: str
    file: str
    target: str
    group: str = ""
    time: str = ""
    typed: str = ""
    checksum: str = ""


def read_manifest(folder: Path) -> dict[str, Entry]:
    path, columns = folder / "manifest.csv", [column.name for column in fields(Entry)]
    manifest = read_cells(path, Request(columns, columns)).cells
    manifest = manifest[[name for name in columns if name in manifest]].map(lambda cell: restore_text(cell.strip()))
    if set(REQUIRED) - set(manifest) or manifest[REQUIRED].eq("").any(axis=None):
        raise ValueError(f"Every row of {path} needs {', '.join(REQUIRED)}.")
    if manifest["name"].duplicated().any():
        raise ValueError(f"{path} names {manifest['name'][manifest['name'].duplicated()].iloc[0]!r} twice.")
    return {row["name"]: Entry(**row) for row in manifest.to_dict("records")}


def folds_file(folder: Path, entry: Entry) -> Path | None:
    """In `folds/`, under the name of the table's file, or as its .parquet or .csv."""
    name = Path(entry.file)
    rivals = (folder / "folds" / file for file in (name.name, f"{name.stem}.parquet", f"{name.stem}.csv"))
    return next((path for path in rivals if path.is_file()), None)


def read_folds(path: Path, file_rows: int, kept_rows: np.ndarray) -> list[Fold]:
    """The file has a row for each of the table's, and a column for each repeat."""
    cells = read_cells(path, Request(every_row=True)).cells
    assignment = read_table(path, dict.fromkeys(cells, "number")).to_numpy(float)
    with naming(path):
        if len(assignment) != file_rows:
            raise ValueError(f"it has {len(assignment)} rows, but its table has {file_rows}.")
        folds = assigned_folds(assignment[kept_rows])
        if (np.nan_to_num(assignment) % 1).any() or not folds or not all(len(train) for train, _ in folds):
            raise ValueError("each column needs whole numbers that put some rows in a test fold and some outside it.")
    return folds


def checksum(task: Task) -> str:
    """Of the values and their order. Names, and the dtypes in which numbers happen to be stored, do not count."""
    content = hashlib.sha256(task.y.astype("<f8").tobytes())
    for _, column in task.x.items():
        if column.dtype.kind in "biuf":
            numbers = column.to_numpy("<f8", na_value=np.nan)
            content.update(np.where(np.isnan(numbers), np.nan, numbers + 0.0).tobytes())
        else:
            codes, values = pd.factorize(column)
            content.update(codes.astype("<i8").tobytes() + "\0".join(map(spell, values)).encode())
    return content.hexdigest()[:16]


def known_checksums(suite: str) -> dict[str, str]:
    known = pd.read_csv(KNOWN_TABLES, dtype=str)
    return dict(known.loc[known["suite"] == suite, ["name", "checksum"]].to_numpy())


def compare_with_known(
    suite: str, wanted: Collection[str], held: Collection[str], tasks: list[Task], folder: Path
) -> list[str]:
    """Notes on the `wanted` tables that a folder lacks, and on those that differ from the known copies."""
    absent, known, notes = [name for name in wanted if name not in held], known_checksums(suite), []
    if absent and not tasks:
        raise ValueError(f"{folder} holds none of the tables wanted from {suite}. Missing: {', '.join(absent)}.")
    if absent:
        notes.append(f"Missing from the folder: {', '.join(absent)}.")
    if differing := [task.name for task in tasks if task.name in known and checksum(task) != known[task.name]]:
        notes.append(f"These differ from the copies behind the project's results: {', '.join(differing)}.")
    return notes


def _unused(name: str, taken: set[str]) -> str:
    while name.casefold() in taken:
        name += "_"
    taken.add(name.casefold())
    return name


def _write_task(task: Task, folder: Path, file: str) -> Entry:
    table, taken = task.x.rename(columns=str), {str(name).casefold() for name in task.x}
    if task.classes:
        targets = {"target": pd.Categorical.from_codes(task.y, task.class_names or _padded(task.classes))}
    else:
        outputs = task.y.reshape(len(task.y), -1).T
        targets = {f"target_{place}" if task.y.ndim > 1 else "target": y for place, y in enumerate(outputs)}
    targets = {_unused(name, taken): y for name, y in targets.items()}
    apart = {"group": task.splitter.groups, "time": task.splitter.times}
    names = {role: _unused(f"fold_{role}", taken) for role, values in apart.items() if values is not None}
    write_table(table.assign(**targets, **{name: apart[role] for role, name in names.items()}), folder / file)
    repeats = pd.DataFrame(assignment_of(task.folds, len(task.y))).astype("Int32").add_prefix("repeat_")
    write_table(repeats, folder / "folds" / file)
    return Entry(task.name, task.kind, file, "|".join(targets), typed="true", checksum=checksum(task), **names)


def _padded(classes: int) -> list[str]:
    """Labels that sort as the class indices do."""
    return [str(index).zfill(len(str(classes))) for index in range(classes)]


def check_unused(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(not path.name.startswith(".") for path in folder.iterdir())):
        raise ValueError(f"{folder} already holds files. Name a new or empty folder.")


def write_folder(suite: Suite, folder: Path) -> None:
    """Writes the tables as Parquet, with their folds and checksums, so that `suite=folder` gives the same tasks."""
    check_unused(folder)
    if not suite.tasks:
        raise ValueError("The suite has no table within its limits.")
    taken: set[str] = set()
    with exclusive(folder):
        # A table's name is the user's text, and never a path.
        stems = (_unused(re.sub(r"[^\w-]+", "_", task.name)[:80], taken) for task in suite.tasks)
        entries = [_write_task(task, folder, f"{stem}.parquet") for task, stem in zip(suite.tasks, stems, strict=True)]
        write_csv(pd.DataFrame(entries), folder / "manifest.csv")
