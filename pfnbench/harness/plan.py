"""Which cells an evaluation needs, grouped into jobs: one search serves all of a method's tuned budgets."""

import hashlib
import json
from dataclasses import dataclass, replace
from typing import Any

from pfnbench.baselines import Method
from pfnbench.runs.config import check_counts
from pfnbench.tasks import Task
from pfnbench.tasks.perturbations import PERTURBATIONS, check_level

CELL_KEY = ["dataset", "fold", "method", "budget_s", "candidate_limit", "perturbation", "level"]


def digest(value: Any) -> str:
    """Starts with a letter, so that no reader takes it for a number."""
    return "h" + hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:15]


@dataclass(frozen=True)
class Job:
    """With `candidates`, tuning goes by count and `budgets` is (0,)."""

    task: Task
    fold: int
    name: str
    method: Method
    budgets: tuple[float, ...]
    candidates: int
    perturbation: str
    level: float
    seed: int
    threads: int
    timeout_s: float
    default_cell: dict[str, Any] | None = None

    def cell(self, budget: float) -> dict[str, Any]:
        """What is known of a cell before it runs."""
        split = hashlib.sha256(b"|".join(rows.astype("int64").tobytes() for rows in self.task.folds[self.fold]))
        return {
            "dataset": self.task.name,
            "kind": self.task.kind,
            "fold": self.fold,
            "method": self.name,
            "budget_s": float(budget),
            "candidate_limit": self.candidates,
            "perturbation": self.perturbation,
            "level": float(self.level),
            "threads": self.threads,
            **self.task.traits,
            "setup_id": digest([self.task.digest, split.hexdigest(), self.seed, self.threads]),
            "method_id": digest(self.method.identity()),
            **self.method.settings(),
        }


def cell_id(cell: dict[str, Any]) -> str:
    return digest([cell[name] for name in CELL_KEY])


def _listed(value: Any) -> list:
    return value if isinstance(value, list) else [value]


def check_settings(config: dict[str, Any]) -> None:
    check_counts(config, {"folds": 1, "splits": 2, "threads": 1, "workers": 1, "candidates": 1, "seed": 0})
    budgets = _listed(config["budgets"])
    if not budgets or not all(isinstance(budget, int | float) and budget >= 0 for budget in budgets):
        raise ValueError(f"budgets are seconds, 0 or more, as in budgets=[0,30]; got {config['budgets']!r}.")
    if (config["folds"] or 0) > config["splits"]:
        raise ValueError(f"folds={config['folds']} is more than the {config['splits']} splits. Raise splits too.")
    for name, levels in config["perturb"].items():
        if name not in PERTURBATIONS:
            raise ValueError(f"Unknown perturbation {name!r}; choose from {', '.join(PERTURBATIONS)}.")
        for level in _listed(levels):
            check_level(name, level)


def _budget_groups(method: Method, task: Task, config: dict[str, Any]) -> list[tuple[tuple[float, ...], int]]:
    budgets = sorted(set(_listed(config["budgets"])))
    if not method.space(task.kind):
        return [((0,), 0)]
    if config["candidates"]:
        return [((0,), config["candidates"])]
    groups = (tuple(budget for budget in budgets if not budget), tuple(budget for budget in budgets if budget))
    return [(group, 0) for group in groups if group]


def plan(tasks: list[Task], methods: dict[str, Method], config: dict[str, Any]) -> list[Job]:
    """Fold by fold, so that an unfinished run already covers every table."""
    levels = [
        (name, level) for name, listed in config["perturb"].items() for level in dict.fromkeys(_listed(listed)) if level
    ]
    shared = (config["seed"], config["threads"], config["timeout_s"])
    return [
        Job(task, fold, name, method, budgets, candidates, perturbation, level, *shared)
        for fold in range(config["folds"] or max(len(task.folds) for task in tasks))
        for task in tasks
        if fold < len(task.folds)
        for perturbation, level in [("none", 0), *levels]
        for name, method in methods.items()
        for budgets, candidates in _budget_groups(method, task, config)
    ]


def remaining(jobs: list[Job], done: set[str]) -> list[Job]:
    left = (replace(job, budgets=tuple(b for b in job.budgets if cell_id(job.cell(b)) not in done)) for job in jobs)
    return [job for job in left if job.budgets]


def with_default_cell(job: Job, finished: dict[str, dict[str, Any]]) -> Job:
    """A search that ends on the library's default need not fit it again."""
    default = finished.get(cell_id(job.cell(0) | {"candidate_limit": 0}))
    return replace(job, default_cell=default) if default and default["status"] == "ok" else job
