"""Which cells an evaluation needs, grouped into jobs: one search serves all of a method's tuned budgets."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cloudpickle

from pfnbench.baselines import Method
from pfnbench.fingerprint import fingerprint
from pfnbench.harness.conditions import conditions
from pfnbench.harness.settings import EvaluateSettings
from pfnbench.harness.store import Cell, cell_id, digest
from pfnbench.tasks import Task
from pfnbench.tasks.perturbations import CLEAN, Condition

BOOSTERS = {"catboost", "lightgbm", "xgboost"}


@dataclass(frozen=True, eq=False)
class Entry:
    """A method under its label, with what is worked out once for all of its cells."""

    name: str
    method: Method

    @cached_property
    def identity(self) -> Any:
        return self.method.identity()

    @cached_property
    def columns(self) -> Cell:
        return {"method": self.name, "method_id": digest(self.identity), **self.method.settings()}

    @cached_property
    def pickled(self) -> bytes:
        return cloudpickle.dumps(self.method)

    @cached_property
    def process(self) -> str:
        """Methods share a worker process only within one of these kinds, so that torch never meets a booster."""
        libraries = set(self.identity.get("libraries", ())) if isinstance(self.identity, dict) else set()
        return "torch" if "torch" in libraries else "boosters" if libraries & BOOSTERS else "other"


@dataclass(frozen=True)
class Job:
    """With `candidates`, tuning goes by count and `budgets` is (0,). `shared` is what its cells have in common."""

    task: Task
    fold: int
    entry: Entry
    shared: Cell
    budgets: tuple[float, ...] = (0,)
    candidates: int = 0
    condition: Condition = CLEAN
    seed: int = 0
    threads: int = 1
    timeout_s: float = 3600
    default_cell: Cell | None = None

    def cell(self, budget: float) -> Cell:
        """What is known of a cell before it runs."""
        return self.shared | {"budget_s": float(budget), "candidate_limit": self.candidates} | self.entry.columns


def _budget_groups(method: Method, kind: str, settings: EvaluateSettings) -> list[tuple[tuple[float, ...], int]]:
    budgets = sorted(set(settings.budgets))
    if not method.space(kind):
        return [((0,), 0)]
    if settings.candidates:
        return [((0,), settings.candidates)]
    groups = (tuple(budget for budget in budgets if not budget), tuple(budget for budget in budgets if budget))
    return [(group, 0) for group in groups if group]


def _fold_columns(task: Task, fold: int, settings: EvaluateSettings) -> Cell:
    split = hashlib.sha256(b"|".join(rows.astype("int64").tobytes() for rows in task.folds[fold]))
    return {
        "suite": settings.suite.label or settings.suite.name.rpartition(".")[2],
        "dataset": task.name,
        "kind": task.kind,
        "fold": fold,
        "threads": settings.threads,
        **task.traits,
        "setup_id": digest([task.digest, split.hexdigest(), settings.seed, settings.threads]),
    }


def _condition_columns(condition: Condition) -> Cell:
    columns = {"perturbation": condition.label, "level": condition.level, "repeat": condition.repeat}
    if not (own := condition.perturbation):
        return columns
    code = fingerprint([own.function], within=own.function.__module__).code
    return columns | {"level_name": own.level_name, "perturbation_id": digest(code)}


def plan(tasks: list[Task], entries: list[Entry], settings: EvaluateSettings) -> list[Job]:
    """Fold by fold, so that an unfinished run already covers every table."""
    most = max(len(task.folds) for task in tasks)
    if settings.folds and settings.folds > max(most, settings.splits):
        raise ValueError(f"folds={settings.folds} is more than the {most} that the tables have. Raise splits too.")
    damage = {condition: _condition_columns(condition) for condition in conditions(settings.perturb)}
    if unused := [condition for condition in damage if not any(map(condition.applies_to, tasks))]:
        raise ValueError(f"perturb.{unused[0].label} does not apply to this suite's {tasks[0].kind} tables.")
    groups = {
        (entry, kind): _budget_groups(entry.method, kind, settings)
        for entry in entries
        for kind in {task.kind for task in tasks}
    }
    common, jobs = (settings.seed, settings.threads, settings.timeout_s), []
    for fold in range(min(settings.folds or most, most)):
        for task in (task for task in tasks if fold < len(task.folds)):
            columns = _fold_columns(task, fold, settings)
            jobs += [
                Job(task, fold, entry, columns | damage[condition], budgets, candidates, condition, *common)
                for condition in damage
                if condition.applies_to(task)
                for entry in entries
                for budgets, candidates in groups[entry, task.kind]
            ]
    return jobs


def remaining(jobs: list[Job], done: set[str]) -> list[Job]:
    left = (replace(job, budgets=tuple(b for b in job.budgets if cell_id(job.cell(b)) not in done)) for job in jobs)
    return [job for job in left if job.budgets]


def default_of(job: Job, finished: Mapping[str, Cell]) -> Cell | None:
    """The finished cell at the library's defaults, which a search that ends on them need not fit again."""
    default = finished.get(cell_id(job.cell(0) | {"candidate_limit": 0}))
    return default if default and default["status"] == "ok" else None
