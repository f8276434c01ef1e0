"""Where jobs run: in worker processes here, or on a Dask cluster. Both yield cells as they finish."""

import itertools
import queue
import threading
from collections.abc import Iterator
from typing import Any

from pfnbench.harness.cells import run_job
from pfnbench.harness.plan import Job
from pfnbench.runs.worker import Worker

_this_thread = threading.local()


def run_locally(jobs: list[Job], workers: int) -> Iterator[dict[str, Any]]:
    """Talks to its workers over pipes, and opens no port."""
    waiting: queue.SimpleQueue = queue.SimpleQueue()
    finished: queue.SimpleQueue = queue.SimpleQueue()
    pool, stopping = [Worker() for _ in range(min(workers, len(jobs)))], threading.Event()
    for job in [*jobs, *[None] * len(pool)]:
        waiting.put(job)

    def work(worker: Worker) -> None:
        try:
            while not stopping.is_set() and (job := waiting.get()):
                for cell in run_job(job, worker):
                    finished.put(cell)
        except Exception as error:
            finished.put(error)

    for worker in pool:
        threading.Thread(target=work, args=(worker,), daemon=True).start()
    try:
        for _ in range(sum(len(job.budgets) for job in jobs)):
            if isinstance(result := finished.get(), Exception):
                raise result
            yield result
    finally:
        stopping.set()
        for worker in pool:
            worker.stop()


def _run_on_cluster_worker(job: Job) -> list[dict[str, Any]]:
    return list(run_job(job, vars(_this_thread).setdefault("worker", Worker())))


def run_on_cluster(jobs: list[Job], scheduler: str) -> Iterator[dict[str, Any]]:
    """A job carries its table and weights with it. Dask reruns the jobs of a worker that dies."""
    try:
        from distributed import Client, KilledWorker, as_completed
    except ModuleNotFoundError:
        raise ValueError("Running on a cluster needs Dask: install pfnbench's `cluster` extra.") from None

    waiting = iter(jobs)
    running: dict[Any, Job] = {}
    with Client(scheduler, timeout=20) as client:
        completed = as_completed()

        def top_up() -> None:
            # Only a few jobs ahead, so that the scheduler never holds every table many times over.
            room = 2 * max(1, sum(client.nthreads().values())) - len(running)
            for job in itertools.islice(waiting, max(0, room)):
                future = client.submit(_run_on_cluster_worker, job, pure=False)
                running[future] = job
                completed.add(future)

        top_up()
        for future in completed:
            job = running.pop(future)
            try:
                yield from future.result()
            except KilledWorker:
                yield from (
                    job.cell(budget) | {"status": "crashed: it killed several workers"} for budget in job.budgets
                )
            top_up()
