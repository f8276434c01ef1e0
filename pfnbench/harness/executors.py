"""Where jobs run: in worker processes here, or on a Dask cluster. Both yield cells as they finish."""

import contextlib
import itertools
import queue
import threading
from collections.abc import Generator
from typing import Any

from pfnbench.harness.cells import Workers, lost_cells, run_job
from pfnbench.harness.plan import Job
from pfnbench.harness.store import Cell

SECONDS_BETWEEN_LOOKS = 1
_this_thread = threading.local()


def run_locally(jobs: list[Job], count: int, lent: Workers | None = None) -> Generator[Cell, None, None]:
    """`count` jobs at a time, over pipes: no port is opened. `lent` workers are left running, unless cut short."""
    waiting: queue.SimpleQueue = queue.SimpleQueue()
    finished: queue.SimpleQueue = queue.SimpleQueue()
    pool, stopping = [lent or Workers(), *(Workers() for _ in range(min(count, len(jobs)) - 1))], threading.Event()
    for job in [*jobs, *[None] * len(pool)]:
        waiting.put(job)

    def work(workers: Workers) -> None:
        try:
            while not stopping.is_set() and (job := waiting.get()):
                for cell in run_job(job, workers):
                    finished.put(cell)
        except Exception as error:
            finished.put(error)

    for workers in pool:
        threading.Thread(target=work, args=(workers,), daemon=True).start()
    try:
        for _ in range(sum(len(job.budgets) for job in jobs)):
            if isinstance(result := finished.get(), Exception):
                raise result
            yield result
        pool = [workers for workers in pool if workers is not lent]
    finally:
        stopping.set()
        for workers in pool:
            workers.stop()


def _run_on_cluster_worker(job: Job) -> list[Cell]:
    return list(run_job(job, vars(_this_thread).setdefault("workers", Workers())))


def run_on_cluster(jobs: list[Job], scheduler: str) -> Generator[Cell, None, None]:
    """A job carries its table and weights with it. Dask reruns the jobs of a worker that dies."""
    try:
        from distributed import Client, KilledWorker, wait
    except ModuleNotFoundError:
        raise ValueError("Running on a cluster needs Dask: install pfnbench's `cluster` extra.") from None

    waiting = iter(jobs)
    running: dict[Any, Job] = {}
    with Client(scheduler, timeout=20) as client:
        while True:
            # Only a few jobs ahead, so that the scheduler never holds every table many times over.
            room = 2 * max(1, sum(client.nthreads().values())) - len(running)
            for job in itertools.islice(waiting, max(0, room)):
                running[client.submit(_run_on_cluster_worker, job, pure=False)] = job
            if not running:
                return
            # Workers may join while every running job is still hours from its end.
            with contextlib.suppress(TimeoutError):
                wait(list(running), SECONDS_BETWEEN_LOOKS, "FIRST_COMPLETED")
            for future in [future for future in running if future.done()]:
                job = running.pop(future)
                try:
                    yield from future.result()
                except KilledWorker:
                    yield from lost_cells(job, "crashed: it killed several workers")
