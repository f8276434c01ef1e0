"""Independent training runs, side by side."""

import contextlib
import io
import logging
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed

from joblib import cpu_count

from pfnbench.processes import PROCESSES, follow_parent, starting_children
from pfnbench.training.prepare import accelerator, prepare
from pfnbench.training.record import check_folder
from pfnbench.training.run import train
from pfnbench.training.settings import TrainerSettings, TrainSettings

log = logging.getLogger(__name__)


def _room(trainer: TrainerSettings) -> int:
    """How many such runs the machine holds. One that takes a GPU or several processes runs alone."""
    if accelerator(trainer) != "cpu" or trainer.ranks > 1 or not trainer.threads:
        return 1
    return max(1, cpu_count(only_physical_cores=True) // (trainer.threads + trainer.workers))


def _train_quietly(settings: TrainSettings, group: str) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        train(settings, group)


def train_all(runs: Sequence[TrainSettings], group: str, workers: int | None = None) -> None:
    """Checks every run before it starts any. Without `workers`, as many run at once as the cores allow."""
    waiting = [settings for settings in runs if not check_folder(prepare(settings))]
    workers = min(len(waiting), workers or min(_room(settings.trainer) for settings in runs)) if waiting else 0
    if workers < 2:
        for settings in waiting:
            log.info("Training %s", settings.out)
            train(settings, group)
        return

    log.info("Training %d runs, %d at a time", len(waiting), workers)
    others = set(PROCESSES.active_children())
    with ProcessPoolExecutor(workers, PROCESSES, follow_parent) as pool:
        try:
            with starting_children():
                jobs = {pool.submit(_train_quietly, settings, group): settings.out for settings in waiting}
            for count, job in enumerate(as_completed(jobs), 1):
                job.result()
                log.info("Trained %s (%d of %d)", jobs[job], count, len(jobs))
        except BaseException:
            # The pool would wait for runs that take hours. They carry on from their checkpoints.
            for process in set(PROCESSES.active_children()) - others:
                process.kill()
            raise
