"""Independent training runs, side by side."""

import contextlib
import io
import logging
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any

from joblib import cpu_count

from pfnbench.models.storage import FILE_NAME
from pfnbench.runs.worker import PROCESSES, follow_parent
from pfnbench.training.run import accelerator, prepare, train

log = logging.getLogger(__name__)


def _room(trainer: dict[str, Any]) -> int:
    """How many such runs the machine holds. One that takes a GPU or several processes runs alone."""
    if (accelerator(trainer), trainer["devices"], trainer["nodes"]) != ("cpu", 1, 1) or not trainer["threads"]:
        return 1
    return max(1, cpu_count(only_physical_cores=True) // (trainer["threads"] + trainer["workers"]))


def _train_quietly(config: dict[str, Any], out: Path, group: str) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        train(config, out, group)


def train_all(runs: Mapping[Path, dict[str, Any]], group: str, workers: int | None = None) -> None:
    """`runs` maps each folder to its config. Without `workers`, as many run at once as the cores allow."""
    waiting = {}
    for out, config in runs.items():
        if (out / FILE_NAME).exists():
            train(config, out, group)  # only checks that the settings are the same
        else:
            prepare(config)
            waiting[out] = config
    workers = min(len(waiting), workers or min(_room(config["trainer"]) for config in runs.values())) if waiting else 0
    if workers < 2:
        for out, config in waiting.items():
            log.info("Training %s", out)
            train(config, out, group)
        return

    log.info("Training %d runs, %d at a time", len(waiting), workers)
    others = set(PROCESSES.active_children())
    with ProcessPoolExecutor(workers, PROCESSES, follow_parent) as pool:
        try:
            jobs = {pool.submit(_train_quietly, config, out, group): out for out, config in waiting.items()}
            for count, job in enumerate(as_completed(jobs), 1):
                job.result()
                log.info("Trained %s (%d of %d)", jobs[job], count, len(jobs))
        except BaseException:
            # The pool would wait for runs that take hours. They carry on from their checkpoints.
            for process in set(PROCESSES.active_children()) - others:
                process.kill()
            raise
