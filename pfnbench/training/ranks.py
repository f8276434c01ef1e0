"""A run on several devices, in a process of its own.

Lightning starts DDP's other ranks by running its own command line again, and leaves their variables and their process
group behind. So that command line is this module, with one run's settings, and the caller's process stays clean.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from lightning.pytorch.plugins.environments import SLURMEnvironment

from pfnbench.settings.config import fill
from pfnbench.training.callbacks import STOP_SIGNALS, Stopped, handling
from pfnbench.training.settings import TrainerSettings, TrainSettings

JOB, REFUSAL = "job.json", "refusal.txt"
RANK_VARIABLES = ("RANK", "LOCAL_RANK", "NODE_RANK", "SLURM_PROCID")


def is_leader(settings: TrainerSettings) -> bool:
    """Whether this process is the one that writes the run's files."""
    return settings.ranks == 1 or not any(int(os.environ.get(name, 0)) for name in RANK_VARIABLES)


def check_world_size(trainer: TrainerSettings) -> None:
    """Under SLURM or torchrun, the launcher starts the ranks, and Lightning trains with however many there are."""
    if "TORCHELASTIC_RUN_ID" in os.environ:
        started, launcher = int(os.environ["WORLD_SIZE"]), "torchrun"
    elif SLURMEnvironment.detect():
        started, launcher = int(os.environ["SLURM_NTASKS"]), "SLURM"
    else:
        return
    if started != trainer.ranks:
        raise ValueError(
            f"trainer.devices × trainer.nodes is {trainer.ranks}, but {launcher} started {started} of those processes. "
            f"Start one for each: srun --nodes={trainer.nodes} --ntasks-per-node={trainer.devices} pfnbench train"
        )


def train_in_own_process(settings: TrainSettings, group: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        job = {"settings": settings.to_mapping(), "group": group, "path": sys.path}
        (Path(folder) / JOB).write_text(json.dumps(job, default=str))
        # In a session of its own, so that a Ctrl-C reaches it once, through this process.
        command = [sys.executable, "-m", "pfnbench.training.ranks", folder]
        with (
            subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as process,
            handling(lambda number: process.send_signal(number)),
        ):
            code = process.wait()
        if (Path(folder) / REFUSAL).exists():
            raise ValueError((Path(folder) / REFUSAL).read_text(encoding="utf-8"))
    for number in STOP_SIGNALS:
        if code in (128 + number, -number):
            raise Stopped(number)
    if code:
        raise ChildProcessError(f"Training on {settings.trainer.ranks} devices ended with code {code}.")


def _exit_with_caller() -> None:
    """Every rank inherits the caller's pipe, which closes when that ends."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _main(folder: Path) -> None:
    from pfnbench.training.prepare import prepare
    from pfnbench.training.run import train_here

    threading.Thread(target=_exit_with_caller, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    job = json.loads((folder / JOB).read_text())
    sys.path[:] = job["path"]
    settings = fill(TrainSettings, job["settings"])
    leader = is_leader(settings.trainer)
    try:
        train_here(prepare(settings), job["group"])
    except Stopped as stop:
        # Lightning kills the first rank if one of those that it started fails.
        sys.exit(128 + stop.signal if leader or SLURMEnvironment.detect() else 0)
    except (ValueError, OSError, FloatingPointError) as error:
        if os.environ.get("PFNBENCH_TRACEBACK"):
            raise
        (folder / REFUSAL).write_text(str(error), encoding="utf-8")
        sys.exit(1)


if __name__ == "__main__":
    _main(Path(sys.argv[1]))
