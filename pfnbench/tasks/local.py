"""Suites on this machine: scikit-learn's tables, a folder with a manifest, or one file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sklearn import datasets

from pfnbench.settings.base import passes_on, settings_for
from pfnbench.tables.cells import table_notes
from pfnbench.tables.reading import DECOMPRESSORS, naming, read_cells
from pfnbench.tables.targets import Reading
from pfnbench.tasks.folds import refuse_splits
from pfnbench.tasks.from_files import Cutting, entry_tasks, table_tasks
from pfnbench.tasks.manifest import compare_with_known, folds_file, known_checksums, read_manifest
from pfnbench.tasks.task import Limits, Suite, Task

BUNDLED = {
    "iris": ("classification", datasets.load_iris),
    "wine": ("classification", datasets.load_wine),
    "breast_cancer": ("classification", datasets.load_breast_cancer),
    "digits": ("classification", datasets.load_digits),
    "diabetes": ("regression", datasets.load_diabetes),
}


def _admitted(tasks: list[Task], limits: Limits) -> list[Task]:
    return [task for task in tasks if limits.admit(task.name, len(task.x), task.x.shape[1], task.classes)]


@passes_on(Limits)
def bundled(seed: int, splits: int, **limit_settings: Any) -> Suite:
    limits, notes = Limits(**limit_settings), list[str]()
    limits.check_names(list(BUNDLED))
    tables = ((name, kind, load(return_X_y=True, as_frame=True)) for name, (kind, load) in BUNDLED.items())
    with table_notes(notes.append):
        tasks = [Task.from_table(name, kind, x, y, splits, seed) for name, kind, (x, y) in tables]
    return Suite(_admitted(tasks, limits), notes)


@dataclass(frozen=True)
class FileSettings:
    """How a user's files are read and cut into folds. docs/data.md describes each setting."""

    categorical: Sequence[str] = ()
    types: Mapping[str, Any] | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    group: str | None = None
    time: str | None = None
    folds: str = "auto"

    @property
    def reading(self) -> Reading:
        types = {str(name): kind for name, kind in (self.types or {}).items()}
        return Reading(dict.fromkeys(map(str, self.categorical), "category") | types, self.decimal, self.encoding)

    def cutting(self, splits: int, seed: int) -> Cutting:
        return Cutting(splits, seed, self.folds, self.group, self.time)


@passes_on(FileSettings)
def file(
    seed: int, splits: int, path: str, target: str | Sequence[str], kind: str | None = None, **settings: Any
) -> Suite:
    """One table."""
    source_path, notes = Path(str(path)).expanduser(), list[str]()
    options = FileSettings(**settings)
    reading, cutting = options.reading, options.cutting(splits, seed)
    targets = list(dict.fromkeys(map(str, target))) if isinstance(target, list | tuple) else [str(target)]
    if not targets:
        raise ValueError("suite.target names no column.")
    source = read_cells(source_path, reading.request(*targets, *cutting.columns))
    name = (source_path.with_suffix("") if source_path.suffix.lower() in DECOMPRESSORS else source_path).stem
    with naming(source_path), table_notes(notes.append):
        return Suite(table_tasks(name, source, targets, kind, reading, cutting), notes)


@passes_on(FileSettings, Limits)
def folder(seed: int, splits: int, path: str, pinned: str | None = None, **settings: Any) -> Suite:
    """The tables of a manifest; with `pinned`, those of a list in conf/suite/tables.csv."""
    root, limits = Path(str(path)).expanduser(), settings_for(Limits, settings)
    options = settings_for(FileSettings, settings)
    reading, cutting = options.reading, options.cutting(splits, seed)
    manifest = read_manifest(root)
    listed = list(known_checksums(pinned) if pinned else manifest)
    if not listed:
        raise ValueError(f"suite.pinned is dev, dev_long, tabarena or tabpfn_paper; got {pinned!r}.")
    limits.check_names(listed)
    wanted = [name for name in listed if limits.only is None or name in limits.only]
    entries = [entry for name, entry in manifest.items() if name in wanted]
    if entries and cutting.automatic and all(folds_file(root, entry) for entry in entries):
        refuse_splits(splits, "the folder keeps its own folds (suite.folds=seeded cuts new ones)")
    tasks, notes, seen = list[Task](), list[str](), set[str]()
    for entry in entries:
        own_notes: list[str] = []
        with table_notes(own_notes.append):
            read, columns = entry_tasks(root, entry, reading, cutting)
        admitted = _admitted(read, replace(limits, only=None))
        seen.update(columns)
        tasks += admitted
        notes += [note if note.startswith(entry.name) else f"{entry.name}: {note}" for note in own_notes if admitted]
    if unused := [name for name in reading.types if name not in seen]:
        raise ValueError(f"No table in {root} has a column {unused[0]!r}.")
    return Suite(tasks, notes + (compare_with_known(pinned, wanted, manifest, tasks, root) if pinned else []))
