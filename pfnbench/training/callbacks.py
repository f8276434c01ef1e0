"""Pacing, checkpoints and the progress bar, all by the share of the budget that is spent."""

import io
import time
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.plugins.io import TorchCheckpointIO
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from pfnbench.runs.folder import write_atomically


class AtomicCheckpoints(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        buffer = io.BytesIO()
        torch.save(checkpoint, buffer)
        write_atomically(Path(path), buffer.getvalue())


class Pace(Callback):
    """Stops at the budget, validates at even shares of it, and saves a checkpoint every so many seconds."""

    def __init__(self, checkpoint: Path, checkpoint_seconds: float, validations: int) -> None:
        self.checkpoint, self.checkpoint_seconds, self.validations = checkpoint, checkpoint_seconds, validations
        self.saved_at = time.monotonic()

    def on_train_batch_start(self, trainer: Trainer, pl_module: Any, *_: Any) -> None:
        self.stage = int(pl_module.progress * self.validations)

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *_: Any) -> None:
        pl_module.account_for_step()
        trainer.should_stop = pl_module.progress >= 1
        due = int(pl_module.progress * self.validations) > self.stage
        trainer.val_check_batch = 1 if due else float("inf")
        if not due and trainer.strategy.broadcast(time.monotonic() - self.saved_at >= self.checkpoint_seconds):
            self._save(trainer)

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.state.fn == "fit":
            self._save(trainer)

    def _save(self, trainer: Trainer) -> None:
        trainer.save_checkpoint(self.checkpoint, weights_only=False)
        self.saved_at = time.monotonic()


class BudgetBar(Callback):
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
