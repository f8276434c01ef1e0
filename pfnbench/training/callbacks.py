"""The budget, checkpoints, signals and the progress bar."""

import io
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.plugins.io import TorchCheckpointIO
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from pfnbench.runs.folder import write_atomically

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Stopped(BaseException):
    """Training was asked to stop, and did."""

    def __init__(self, number: int) -> None:
        self.signal = signal.Signals(number)

    def for_the_caller(self) -> BaseException:
        return KeyboardInterrupt() if self.signal == signal.SIGINT else SystemExit(128 + self.signal)


@contextmanager
def handling(handler: Callable[[int], Any]) -> Iterator[None]:
    """Gives Ctrl-C and SIGTERM to `handler`. Only the main thread can take signals."""
    numbers = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    with ExitStack() as stack:
        for number in numbers:
            if signal.getsignal(number) != signal.SIG_IGN:
                stack.callback(signal.signal, number, signal.signal(number, lambda caught, _: handler(caught)))
        yield


class AtomicCheckpoints(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        buffer = io.BytesIO()
        torch.save(checkpoint, buffer)
        write_atomically(Path(path), buffer.getvalue())


class Threads(Callback):
    """Lightning sets its own number of threads when it starts DDP."""

    def __init__(self, threads: int | None) -> None:
        self.threads = threads

    def setup(self, *_: Any, **__: Any) -> None:
        torch.set_num_threads(self.threads or torch.get_num_threads())


class StopAndSave(Callback):
    """Stops at the budget, validates at even shares of it, and saves a checkpoint every so many seconds.

    After Ctrl-C or SIGTERM it finishes the step, saves, and raises `Stopped`. A second Ctrl-C does not wait.
    """

    def __init__(self, checkpoint: Path, checkpoint_seconds: float, validations: int) -> None:
        self.checkpoint, self.checkpoint_seconds, self.validations = checkpoint, checkpoint_seconds, validations
        self.saved_at = time.monotonic()
        # The number of the signal that this rank has got, and of one that any rank has.
        self.received, self.agreed, self.handlers = 0, 0, ExitStack()

    def _note(self, number: int) -> None:
        if self.received and number == signal.SIGINT:
            raise Stopped(number)
        self.received = number

    def on_train_start(self, *_: Any) -> None:
        # After Lightning has installed its own handlers, which exit with 0 and save nothing.
        self.handlers.enter_context(handling(self._note))

    def on_train_end(self, *_: Any) -> None:
        self.handlers.close()

    def on_exception(self, *_: Any) -> None:
        self.handlers.close()

    def on_train_batch_start(self, trainer: Trainer, pl_module: Any, *_: Any) -> None:
        self.validations_done = int(pl_module.progress * self.validations)

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *_: Any) -> None:
        # Every rank must save and stop at the same step, whichever of them got the signal.
        overdue = time.monotonic() - self.saved_at >= self.checkpoint_seconds
        received, overdue_ranks = pl_module.over_ranks(self.received, overdue)
        self.agreed = int(max(received))
        pl_module.account_for_step()
        trainer.should_stop = trainer.should_stop or pl_module.progress >= 1
        due = int(pl_module.progress * self.validations) > self.validations_done
        trainer.val_check_batch = 1 if due else float("inf")
        if not due and (any(overdue_ranks) or self.agreed):
            self._save(trainer)

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.state.fn == "fit":
            self._save(trainer)

    def _save(self, trainer: Trainer) -> None:
        trainer.save_checkpoint(self.checkpoint, weights_only=False)
        self.saved_at = time.monotonic()
        if self.agreed == signal.SIGTERM and "SUBMITIT_EXECUTOR" in os.environ:
            # SLURM sends SIGTERM before it pre-empts a job. submitit needs the process alive, to requeue it.
            self.received = 0
        elif self.agreed:
            raise Stopped(self.agreed)


class ProgressBar(Callback):
    """Off a terminal, each validation prints a line instead."""

    def __init__(self) -> None:
        columns = (TextColumn("training"), BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
        self.bar = Progress(*columns, TextColumn("{task.description}"), transient=True)
        self.task = self.bar.add_task("", total=1)

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.is_global_zero and self.bar.console.is_terminal:
            self.bar.start()

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *_: Any) -> None:
        self.bar.update(self.task, completed=pl_module.progress)

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        point = pl_module.curve[-1]
        scores = ", ".join(f"{name} {point[name]:.4f}" for name in ("nll", "kl") if name in point)
        self.bar.update(self.task, description=f"step {point['step']}: validation {scores}")
        if trainer.is_global_zero and not self.bar.console.is_terminal:
            print(f"{pl_module.progress:4.0%} {self.bar.tasks[0].description}", flush=True)

    def on_train_end(self, *_: Any) -> None:
        if self.bar.live.is_started:
            self.bar.stop()

    def on_exception(self, *_: Any) -> None:
        self.on_train_end()
