"""Suites of OpenML tasks, from the server or from a mirror folder."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pfnbench.settings.base import passes_on
from pfnbench.tables.targets import Reading
from pfnbench.tasks.folds import DEFAULT_SPLITS, assigned_folds, refuse_splits
from pfnbench.tasks.from_files import Cutting, entry_tasks
from pfnbench.tasks.manifest import (
    KNOWN_TABLES,
    checksum,
    compare_with_known,
    folds_file,
    known_checksums,
    read_manifest,
)
from pfnbench.tasks.openml_cache import OpenML
from pfnbench.tasks.openml_folds import openml_assignment
from pfnbench.tasks.task import Limits, Suite, Task

PINNED_TASKS = KNOWN_TABLES.with_name("openml_tasks.csv")


@dataclass(frozen=True)
class Facts:
    """What is known of a task before its table is read. `suite` is the list that pins it, if one does."""

    name: str
    kind: str | None
    rows: float
    features: float
    classes: float
    suite: str = ""
    splits: int = DEFAULT_SPLITS
    repeats: int = 1

    def within(self, limits: Limits) -> bool:
        return limits.admit(self.name, self.rows, self.features, self.classes)


def _pinned(suite: str) -> dict[int, Facts]:
    listed = pd.read_csv(PINNED_TASKS, index_col="task")
    if suite not in set(listed["suite"]):
        raise ValueError(f"suite.pinned is one of {', '.join(listed['suite'].unique())}; got {suite!r}.")
    return {task: Facts(**row) for task, row in listed[listed["suite"] == suite].to_dict("index").items()}


def _with_official_folds(task: Task, facts: Facts, repeats: int, has_own: bool) -> Task:
    """A mirror's table with its own folds, or else with OpenML's, recomputed.

    Those are the published ones only if the rows are in OpenML's order. Own folds that equal the recomputed ones vouch
    for that, and so does the checksum of a copy that is known.
    """
    official = assigned_folds(openml_assignment(task.y, task.kind, facts.splits, repeats))
    folds = task.folds[: len(official)] if has_own else official
    if has_own:
        vouched = all(np.array_equal(own, rows) for pair in zip(folds, official) for own, rows in zip(*pair))  # noqa: B905
    else:
        vouched = checksum(task) == known_checksums(facts.suite).get(task.name)
    whole = len(task.y) == facts.rows and task.kind == facts.kind
    return replace(task, folds=folds, published_folds=facts.suite if vouched and whole else "")


def _from_mirror(pinned: list[Facts], limits: Limits, folder: Path, cutting: Cutting, repeats: int | None) -> Suite:
    """A copy may differ from OpenML's table, so the limits apply to its own size."""
    manifest, tasks = read_manifest(folder), []
    listed = {facts.name: facts for facts in pinned if limits.only is None or facts.name in limits.only}
    for name, entry in manifest.items():
        if name not in listed:
            continue
        own = not cutting.seeded and folds_file(folder, entry) is not None
        (task,), _ = entry_tasks(folder, entry, Reading(), replace(cutting, folds="auto" if own else "seeded"), True)
        if limits.admit(name, len(task.x), task.x.shape[1], task.classes):
            wanted = min(repeats or listed[name].repeats, listed[name].repeats)
            tasks.append(task if cutting.seeded else _with_official_folds(task, listed[name], wanted, own))
    within = [name for name, facts in listed.items() if facts.within(limits)]
    notes = compare_with_known(pinned[0].suite, within, manifest, tasks, folder)
    if cutting.seeded:
        return Suite(tasks, ["Tables come from a mirror folder, with seeded folds instead of OpenML's.", *notes])
    if other := [task.name for task in tasks if not task.published_folds]:
        notes.append(f"The mirror's rows or folds may not be the published ones for {', '.join(other)}.")
    return Suite(tasks, ["Tables come from a mirror folder, with OpenML's folds for rows in OpenML's order.", *notes])


def _download(
    source: OpenML, wanted: dict[int, Facts | None], limits: Limits, cutting: Cutting, repeats: int | None
) -> Suite:
    tasks, names, skipped, unanswered = list[Task](), list[str](), list[str](), dict[int, str]()
    for task_id, known in wanted.items():
        try:
            facts = known or Facts(**source.describe(task_id))
            names.append(facts.name)
            if facts.kind is None:
                raise ValueError("it is neither classification nor regression")
            if facts.within(limits):
                name = facts.name + f" ({task_id})" * any(task.name == facts.name for task in tasks)
                x, y, folds = source.table(task_id, name, repeats or facts.repeats)
                task = Task.from_table(
                    name, facts.kind, x, y, cutting.splits, cutting.seed, None if cutting.seeded else folds
                )
                tasks.append(replace(task, published_folds="" if cutting.seeded else facts.suite))
        except ConnectionError as error:
            unanswered[task_id] = str(error)
        except ValueError as error:
            skipped.append(f"Skipped task {task_id}: {str(error).rstrip('.')}.")
    if unanswered:
        skipped.append(f"Not fetched: tasks {', '.join(map(str, unanswered))}. {next(iter(unanswered.values()))}.")
        if not tasks:
            raise ConnectionError(f"{' '.join(skipped)} Try again later, or give suite.mirror=FOLDER.")
    if skipped and not tasks:
        raise ValueError(" ".join(skipped))
    if not skipped and None in wanted.values():
        limits.check_names(names)
    return Suite(tasks, skipped)


@passes_on(Limits)
def suite(
    seed: int,
    splits: int,
    pinned: str | None,
    suites: Sequence[int],
    tasks: Sequence[int],
    mirror: str | None,
    server: str,
    cache: str | None,
    timeout_s: float,
    attempts: int,
    folds: str = "auto",
    repeats: int | None = None,
    **limit_settings: Any,
) -> Suite:
    """`pinned` names a list in conf/suite/openml_tasks.csv; `suites` and `tasks` are OpenML ids. See docs/data.md."""
    limits, cutting = Limits(**limit_settings), Cutting(splits, seed, folds)
    if not cutting.seeded:
        refuse_splits(splits, "OpenML's tasks have official folds (suite.folds=seeded cuts new ones)")
    if repeats is not None and (repeats < 1 or cutting.seeded):
        raise ValueError("suite.repeats counts repeats of the official folds, from 1.")
    if not (pinned or suites or tasks) or (mirror and (suites or tasks or not pinned)):
        raise ValueError("suite=openml needs suite.suites=[ids] or suite.tasks=[ids], and those take no mirror.")
    listed = _pinned(pinned) if pinned else {}
    if not (suites or tasks):
        limits.check_names([facts.name for facts in listed.values()])
    if mirror:
        return _from_mirror(list(listed.values()), limits, Path(str(mirror)).expanduser(), cutting, repeats)
    source = OpenML(server, cache, timeout_s, attempts)
    try:
        others = [*tasks, *(task_id for suite_id in suites for task_id in source.task_ids(suite_id))]
        return _download(source, dict.fromkeys(others) | listed, limits, cutting, repeats)
    finally:
        source.worker.stop()
