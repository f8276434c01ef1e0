"""Run one job in a worker process, turning whatever goes wrong into a status."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pfnbench.baselines.tuner import Trial, best_params
from pfnbench.harness.metrics import fit_and_score, prepare_process, tune
from pfnbench.harness.plan import Job
from pfnbench.runs.worker import Worker, WorkerError
from pfnbench.tasks.perturbations import perturb

STARTUP_SECONDS = 300


def _search(job: Job, worker: Worker) -> tuple[list[Trial], float]:
    """The trials, and the seconds they took. Running out of time ends a search by budget; other failures raise."""
    trials: list[Trial] = []
    try:
        worker.call(prepare_process, job, seconds=STARTUP_SECONDS)
        for trial in worker.stream(tune, job, seconds=job.timeout_s * job.candidates or max(job.budgets)):
            trials.append(trial)
    except WorkerError as error:
        if job.candidates or error.status != "timeout":
            raise
        return trials, max(job.budgets)
    return trials, trials[-1].seconds


def _outcome(job: Job, params: dict[str, Any], worker: Worker) -> dict[str, Any]:
    try:
        worker.call(prepare_process, job, seconds=STARTUP_SECONDS)
        return {"status": "ok"} | worker.call(fit_and_score, job, params, seconds=job.timeout_s)
    except WorkerError as error:
        return {"status": str(error)}


def run_job(job: Job, worker: Worker) -> Iterator[dict[str, Any]]:
    """Each of the job's cells, as it finishes."""
    actual = replace(job, task=perturb(job.task, job.perturbation, job.level, job.seed))
    reason = job.method.unsupported(actual.task)
    status, seconds = reason and f"unsupported: {reason}", max(job.budgets)
    trials: list[Trial] = []
    if not status and (job.candidates or any(job.budgets)):
        try:
            trials, seconds = _search(actual, worker)
        except WorkerError as error:
            status = str(error)
    outcomes = {"{}": job.default_cell} if job.default_cell and not status else {}
    for budget in job.budgets:
        finished = [trial for trial in trials if job.candidates or trial.seconds <= budget]
        params = best_params(finished)
        chosen = json.dumps(params, sort_keys=True, default=str)
        if chosen not in outcomes:
            outcomes[chosen] = {"status": status} if status else _outcome(actual, params, worker)
        tune_s = seconds if job.candidates else min(budget, seconds)
        yield outcomes[chosen] | job.cell(budget) | {"candidates": len(finished), "tune_s": tune_s, "params": chosen}
