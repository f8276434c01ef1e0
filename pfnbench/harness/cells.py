"""Run one job in a worker process, turning whatever goes wrong into a status."""

import json
import math
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

from pfnbench.baselines.tuner import Trial, best_params
from pfnbench.harness.fitting import Request, fit_and_predict, start, tune
from pfnbench.harness.plan import Job
from pfnbench.harness.store import Cell
from pfnbench.processes import Worker, WorkerError
from pfnbench.scoring.estimators import mean_baseline
from pfnbench.tasks.perturbations import Condition

STARTUP_SECONDS = 300
# Neighbouring jobs differ only in their method.
_perturbed = lru_cache(maxsize=2)(Condition.apply)


class Workers:
    """One job at a time, in the process that its method belongs in. `started` holds the methods known to start."""

    def __init__(self) -> None:
        self._by_kind: dict[str, Worker] = defaultdict(Worker)
        self.started: set[tuple[str, str]] = set()

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *_: Any) -> None:
        self.stop()

    def of(self, job: Job) -> Worker:
        needs_torch = job.entry.process == "other" and job.task.posterior  # for the divergence from that posterior
        return self._by_kind["torch" if needs_torch else job.entry.process]

    def stop(self) -> None:
        for worker in list(self._by_kind.values()):
            worker.close()
        self._by_kind.clear()
        _perturbed.cache_clear()


def request_for(job: Job) -> Request:
    task = _perturbed(job.condition, job.task, job.fold, job.seed)
    return Request(job.entry.pickled, task, job.fold, job.seed, job.threads)


def check_start(job: Job, workers: Workers) -> None:
    """A method that cannot start would fail every cell, and be ranked last for it."""
    try:
        workers.of(job).call(start, request_for(job), seconds=STARTUP_SECONDS + job.timeout_s)
    except WorkerError as error:
        raise ValueError(f"Method {job.entry.name} cannot start ({error}).") from None


def _search(job: Job, request: Request, worker: Worker) -> tuple[list[Trial], float]:
    """The trials, and the seconds they took. A candidate that crashes its process loses, and the search goes on."""
    trials: list[Trial] = []
    limit, spent, crashes = job.timeout_s * job.candidates or max(job.budgets), 0.0, 0
    while spent < limit:
        before, waiting_since = spent, time.monotonic()
        try:
            arguments = (request, job.candidates or None, len(trials) + crashes)
            for trial in worker.stream(tune, *arguments, seconds=limit - spent, startup_seconds=STARTUP_SECONDS):
                spent, waiting_since = before + trial.seconds, time.monotonic()
                trials.append(replace(trial, seconds=spent))
            return trials, spent
        except WorkerError as error:
            if error.status == "timeout":
                break
            if error.status == "error" or not trials:
                raise
            spent, crashes = spent + time.monotonic() - waiting_since, crashes + 1
    return trials, limit


def _outcome(job: Job, request: Request, params: dict[str, Any], worker: Worker) -> Cell:
    try:
        (result,) = worker.stream(
            fit_and_predict, request, params, seconds=job.timeout_s, startup_seconds=STARTUP_SECONDS
        )
    except WorkerError as error:
        return _failure(str(error), request)
    return {"status": "ok"} | result


def _failure(status: str, request: Request) -> Cell:
    """A failed cell scores no better than the mean baseline, whose predictions it therefore keeps."""
    return {"status": status, "predictions": mean_baseline(request.task, request.fold)}


def lost_cells(job: Job, status: str) -> list[Cell]:
    return [job.cell(budget) | _failure(status, request_for(job)) for budget in job.budgets]


def run_job(job: Job, workers: Workers) -> Iterator[Cell]:
    """Each of the job's cells, as it finishes."""
    request, worker = request_for(job), workers.of(job)
    if reason := job.entry.method.unsupported(request.task):
        yield from (job.cell(budget) | {"status": f"unsupported: {reason}"} for budget in job.budgets)
        return
    trials: list[Trial] = []
    seconds, outcomes = 0.0, {"{}": job.default_cell} if job.default_cell else {}
    if job.candidates or any(job.budgets):
        try:
            trials, seconds = _search(job, request, worker)
        except WorkerError as error:
            yield from lost_cells(job, str(error))
            return
    for budget in job.budgets:
        allowed = math.inf if job.candidates else budget
        finished = [trial for trial in trials if trial.seconds <= allowed]
        params = best_params(finished)
        chosen = json.dumps(params, sort_keys=True, default=str)
        if chosen not in outcomes:
            outcomes[chosen] = _outcome(job, request, params, worker)
        tuning = {"candidates": len(finished), "tune_s": min(allowed, seconds), "params": chosen}
        yield outcomes[chosen] | job.cell(budget) | tuning
