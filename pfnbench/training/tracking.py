"""A training run's curves and weights in W&B."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger


class StepLogger(Logger):
    """Charts every value against the optimiser's step. W&B's own axis counts calls, and starts again on a resume."""

    name, version = "wandb", None

    def __init__(self, run: Any) -> None:
        super().__init__()
        self.run = run
        run.define_metric("step")
        run.define_metric("*", step_metric="step")

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        self.run.log({**metrics, "step": step})

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """The run was opened with its settings."""


def log_weights(run: Any, path: Path) -> None:
    run.log_artifact(path, name=f"model-{run.id}", type="model")
