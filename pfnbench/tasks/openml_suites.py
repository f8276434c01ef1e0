"""OpenML suites, kept as our own Parquet and folds, so that a cached suite needs no network."""

import hashlib
import json
import logging
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pfnbench.runs.config import CONF
from pfnbench.runs.folder import write_atomically, write_json
from pfnbench.runs.worker import Worker, WorkerError
from pfnbench.tasks import local, openml_client
from pfnbench.tasks.openml_folds import openml_assignment
from pfnbench.tasks.task import Limits, Suite, Task, assigned_folds

PINNED_TASKS = CONF / "suite" / "openml_tasks.csv"
log = logging.getLogger(__name__)


class OpenML:
    """Fetches one thing at a time. Once the server has failed every attempt, only the cache is used."""

    def __init__(self, server: str, cache: str | None, timeout_s: float, attempts: int) -> None:
        root = Path(cache or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "pfnbench" / "openml").expanduser()
        self.cache = root / hashlib.sha256(server.encode()).hexdigest()[:12]
        self.server, self.timeout_s, self.attempts = server, timeout_s, attempts
        self.worker, self.outage = Worker(), ""

    def _fetch(self, function: Callable[..., Any], identifier: int) -> Any:
        for attempt in range(0 if self.outage else self.attempts):
            time.sleep(2**attempt - 1)
            with tempfile.TemporaryDirectory() as scratch:
                try:
                    connection = openml_client.Connection(self.server, scratch)
                    return self.worker.call(function, connection, identifier, seconds=self.timeout_s)
                except WorkerError as error:
                    failure = f"OpenML did not serve {identifier} in {self.attempts} attempts ({error})"
        # An answer that names a fault concerns this item alone.
        if not self.outage and "OpenMLServerException" not in failure:
            self.outage = failure
        raise ConnectionError(self.outage or failure)

    def _cached(self, function: Callable[..., Any], identifier: int) -> Any:
        path = self.cache / f"{function.__name__}_{identifier}.json"
        if not path.exists():
            write_json(path, self._fetch(function, identifier))
        return json.loads(path.read_text())

    def task_ids(self, suite: int) -> list[int]:
        return self._cached(openml_client.suite_task_ids, suite)

    def describe(self, task_id: int) -> dict[str, Any]:
        return self._cached(openml_client.describe, task_id)

    def task(self, task_id: int, name: str, kind: str) -> Task:
        table, record = self.cache / f"task_{task_id}.parquet", self.cache / f"task_{task_id}.json"
        if not (record.exists() and table.exists()):
            log.info("Downloading %s (task %d)", name, task_id)
            frame, target, folds = self._fetch(openml_client.download, task_id)
            write_atomically(table, frame.to_parquet(index=False))
            nominal = list(frame.select_dtypes("category"))
            write_json(
                record,
                {"target": target, "nominal": nominal, "folds": [[rows.tolist() for rows in fold] for fold in folds]},
            )
        stored = json.loads(record.read_text())
        frame = pd.read_parquet(table).astype(dict.fromkeys(stored["nominal"], "category"))
        y = frame.pop(stored["target"])
        if y.isna().any():
            raise ValueError(f"OpenML task {task_id} has missing targets.")
        return Task.from_table(
            name, kind, frame, y, 0, 0, [(np.array(train), np.array(test)) for train, test in stored["folds"]]
        )


def _with_official_folds(task: Task, facts: dict[str, Any], has_own: bool) -> Task:
    """A mirror's table with its own folds, or else with OpenML's, recomputed."""
    official = assigned_folds(openml_assignment(task.y, task.kind, facts["splits"], facts["repeats"]))
    folds = task.folds[: len(official)] if has_own else official
    same = all(np.array_equal(own, rows) for pair in zip(folds, official) for own, rows in zip(*pair))  # noqa: B905
    whole = len(task.y) == facts["rows"] and task.kind == facts["kind"]
    return replace(task, folds=folds, published_folds=facts["suite"] if same and whole else "")


def _from_mirror(listed: dict[str, dict[str, Any]], wanted: list[str], limits: Limits, mirror: str) -> Suite:
    """A copy may differ from OpenML's table, so the limits apply to its own size."""
    manifest = local.read_manifest(str(mirror))
    notes = ["Tables come from a mirror folder. Their folds are OpenML's if their rows are in OpenML's order."]
    if absent := [name for name in wanted if name not in manifest]:
        notes.append(f"Missing from the mirror: {', '.join(absent)}.")
    held = [name for name in (listed if limits.only is None else limits.only) if name in manifest]
    tasks = [
        _with_official_folds(task, listed[task.name], Path(manifest[task.name]["folds"]).exists())
        for task in local.folder(0, 2, mirror, **vars(replace(limits, only=held))).tasks
    ]
    if other := [task.name for task in tasks if not task.published_folds]:
        notes.append(f"The mirror's rows or folds are not the published ones for {', '.join(other)}.")
    return Suite(tasks, notes)


def _download(source: OpenML, wanted: dict[int, dict[str, Any] | None], limits: Limits) -> Suite:
    tasks: list[Task] = []
    failures: dict[int, str] = {}
    for task_id, known in wanted.items():
        try:
            facts = known or source.describe(task_id)
            if facts["kind"] is None:
                raise ValueError(f"OpenML task {task_id} is neither classification nor regression.")
            if limits.admit(facts["name"], facts["rows"], facts["features"], facts["classes"]):
                taken = any(task.name == facts["name"] for task in tasks)
                task = source.task(task_id, facts["name"] + f" ({task_id})" * taken, facts["kind"])
                folds = task.folds[: facts.get("splits", 10) * facts.get("repeats", 1)]
                tasks.append(replace(task, folds=folds, published_folds=facts.get("suite", "")))
        except ConnectionError as error:
            failures[task_id] = str(error)
    if not failures:
        return Suite(tasks)
    note = f"Not fetched: tasks {', '.join(map(str, failures))}. {next(iter(failures.values()))}."
    if not tasks:
        raise ConnectionError(f"{note} Try again later, or give suite.mirror=FOLDER.")
    return Suite(tasks, [note])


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
    **limit_settings: Any,
) -> Suite:
    """`pinned` names a list in conf/suite/openml_tasks.csv; `suites` and `tasks` are OpenML ids."""
    limits = Limits(**limit_settings)
    wanted: dict[int, Any] = {}
    if pinned:
        listed = pd.read_csv(PINNED_TASKS).query("suite == @pinned")
        limits.check_names(list(listed["name"]))
        wanted = {
            row["task"]: row
            for row in listed.to_dict("records")
            if limits.admit(row["name"], row["rows"], row["features"], row["classes"])
        }
        if mirror:
            names = [row["name"] for row in wanted.values()]
            return _from_mirror({row["name"]: row for row in listed.to_dict("records")}, names, limits, mirror)
    elif mirror or not (suites or tasks):
        raise ValueError("suite=openml needs suite.suites=[ids] or suite.tasks=[ids], and takes no mirror.")
    source = OpenML(server, cache, timeout_s, attempts)
    try:
        others = [*tasks, *(task_id for suite_id in suites for task_id in source.task_ids(suite_id))]
        return _download(source, dict.fromkeys(others) | wanted, limits)
    finally:
        source.worker.stop()
