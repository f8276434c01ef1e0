"""A user's table as tasks: its columns typed once, and its rows cut into folds that keep answers out of training."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from pfnbench.tables.categories import Category
from pfnbench.tables.cells import Cells, warn
from pfnbench.tables.reading import Source, naming, read_cells
from pfnbench.tables.schema import ColumnTypes, guess_type, require_columns, settled_types
from pfnbench.tables.targets import Labelled, Reading, label
from pfnbench.tasks.folds import Splitter, copy_groups
from pfnbench.tasks.manifest import Entry, checksum, folds_file, read_folds
from pfnbench.tasks.task import Task


@dataclass(frozen=True)
class Cutting:
    """How a table's rows go into folds. `folds="seeded"` shuffles them plainly, whatever copies or folds it has."""

    splits: int
    seed: int
    folds: str = "auto"
    group: str | None = None
    time: str | None = None

    def __post_init__(self) -> None:
        if self.folds not in ("auto", "seeded"):
            raise ValueError(f"suite.folds is auto or seeded; got {self.folds!r}.")
        if bool(self.group) + bool(self.time) + self.seeded > 1:
            raise ValueError("Give only one of suite.group, suite.time and suite.folds=seeded.")

    @property
    def seeded(self) -> bool:
        return self.folds == "seeded"

    @property
    def columns(self) -> list[str]:
        """The column that decides the folds, if one does."""
        return [name for name in (self.group, self.time) if name]

    @property
    def automatic(self) -> bool:
        """Whether the user leaves the folds to the table and its folder."""
        return not (self.seeded or self.columns)


def _fold_column_types(source: Source, cutting: Cutting) -> ColumnTypes:
    """A group's name says nothing of other groups, so it is no feature. A time is one, even if it counts the rows."""
    if cutting.group:
        return {cutting.group: "ignore"}
    guessed = guess_type(Cells(source.cells[cutting.time])) if cutting.time else None
    return {cutting.time: "number"} if guessed == "number" else {}


def _ranks(values: pd.Series, in_order: bool) -> np.ndarray:
    if values.isna().any():
        place = f"{values.index.name} {values.index[values.isna()][0]}"
        raise ValueError(f"column {values.name!r} has no value on {place}, so that row belongs to no fold.")
    return pd.factorize(values, sort=in_order)[0]


def _splitter(table: Labelled, source: Source, cutting: Cutting) -> Splitter:
    if cutting.group:
        cells = Cells(source.cells[cutting.group].iloc[table.rows])
        groups = _ranks(pd.Series(Category.fit(cells).read(cells), cells.column.index, name=cutting.group), False)
        warn(f"The rows of each of the {groups.max() + 1:,} values of {cutting.group!r} share a fold.")
        return Splitter(groups=groups)
    if cutting.time:
        times = table.x.get(cutting.time, source.cells[cutting.time].iloc[table.rows])
        if times.dtype.kind not in "iufM" and not getattr(times.dtype, "ordered", False):
            raise ValueError(f"column {cutting.time!r} holds neither dates nor numbers, so it gives the rows no order.")
        warn(f"Each fold is tested on rows later in {cutting.time!r} than all its training rows; fold 0 is the latest.")
        return Splitter(times=_ranks(times, True))
    if cutting.seeded or (copies := copy_groups(table.x, table.y.to_numpy())) is None:
        return Splitter()
    warn(
        f"{len(copies) - copies.max() - 1:,} rows are copies of others, more than chance explains; copies share a fold."
    )
    return Splitter(groups=copies)


def table_tasks(
    name: str,
    source: Source,
    targets: Sequence[str],
    kind: str | None,
    reading: Reading,
    cutting: Cutting,
    own_folds: Path | None = None,
) -> list[Task]:
    """Quantities are the outputs of one task. If any target holds classes, each is a task of its own."""
    require_columns(cutting.columns, source.cells.columns, "it")
    if set(cutting.columns) & set(targets):
        raise ValueError(f"the target {cutting.columns[0]!r} cannot also decide the folds.")
    table = label(
        source, targets, kind, replace(reading, types={**_fold_column_types(source, cutting), **reading.types})
    )
    if kind is None:
        taken = ", ".join(f"{target} was taken as {guess}" for target, guess in table.kinds.items())
        warn(f"{taken}; suite.kind changes that.")
    folds = read_folds(own_folds, len(source.cells), table.rows) if own_folds else None
    splitter = Splitter() if folds and not cutting.columns else _splitter(table, source, cutting)

    def task(title: str, task_kind: str, y: pd.Series | pd.DataFrame) -> Task:
        made = Task.from_table(title, task_kind, table.x, y, cutting.splits, cutting.seed, folds, splitter)
        rows = None if len(table.rows) == len(source.cells) else table.rows
        return replace(made, source_rows=rows, text_columns=tuple(table.schema.text))

    if len(targets) == 1:
        return [task(name, table.kinds[targets[0]], table.y[targets[0]])]
    if set(table.kinds.values()) == {"regression"}:
        return [task(name, "regression", table.y)]
    return [task(f"{name} ({target})", table.kinds[target], table.y[target]) for target in targets]


def nominal_columns(published: pd.DataFrame) -> list[str]:
    """A published table's columns that are plain categories: with no order, which OpenML's client marks on them all,
    and with no features made of their words."""
    others = published.select_dtypes(exclude=["number", "bool"])
    return [name for name, column in others.items() if guess_type(Cells(column)) in ("category", "text")]


def _stored_types(entry: Entry, features: pd.DataFrame, as_published: bool) -> ColumnTypes:
    """The types of a file whose columns are not to be decided anew."""
    if entry.typed:
        fold_columns = dict.fromkeys(filter(None, (entry.group, entry.time)), "ignore")
        return settled_types(features, features.select_dtypes(["object", "string"])) | fold_columns
    return settled_types(features) | dict.fromkeys(nominal_columns(features), "category") if as_published else {}


def entry_tasks(
    folder: Path, entry: Entry, reading: Reading, cutting: Cutting, as_published: bool = False
) -> tuple[list[Task], list[str]]:
    """A manifest's table as tasks, and its columns' names.

    Types named for columns that it lacks are passed over. With `as_published`, numbers and categories stay as stored.
    """
    own_folds, as_written = (
        folds_file(folder, entry) if cutting.automatic else None,
        not (reading.types or cutting.columns),
    )
    if cutting.automatic:
        cutting = replace(cutting, group=entry.group or None, time=entry.time or None)
    source = read_cells(folder / entry.file, reading.request(entry.target, *entry.target.split("|"), *cutting.columns))
    targets = [entry.target] if entry.target in source.cells else entry.target.split("|")
    stored = _stored_types(entry, source.cells.drop(columns=targets, errors="ignore"), as_published)
    named = {name: kind for name, kind in reading.types.items() if name in source.cells}
    reading = replace(reading, types={**stored, **dict.fromkeys(filter(None, [cutting.group]), "ignore"), **named})
    with naming(folder / entry.file):
        tasks = table_tasks(entry.name, source, targets, entry.kind, reading, cutting, own_folds)
        if entry.typed and entry.checksum and as_written and checksum(tasks[0]) != entry.checksum:
            raise ValueError("its values differ from its checksum in manifest.csv. Copy it again, or empty that cell.")
    return tasks, list(source.cells)
