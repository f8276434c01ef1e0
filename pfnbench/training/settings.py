"""The settings of a training run."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from pfnbench.settings.base import Architecture, CommandSettings, LoggerSettings, Part, Settings, setting

CLOCKS = {"wall": "seconds", "cpu": "cpu_seconds"}


@dataclass(frozen=True)
class OptimizerSettings(Settings):
    """The optimiser, its schedule and the loss. `pfnbench train --help` explains each setting.

    Example:
        TrainSettings(optimizer=OptimizerSettings(name="muon", lr=3e-3, decay="linear"))
    """

    prefix: ClassVar[str] = "optimizer."
    name: str = setting("adamw", "some models choose muon", choices=("adamw", "muon"))
    lr: float = setting(2e-3, "the highest learning rate")
    weight_decay: float = setting(0.01, "decoupled", least=0)
    warmup: float = setting(0.03, "a share of the budget", least=0)
    decay: str = setting("cosine", "linear is flat for 30% of the budget", choices=("cosine", "linear"))
    clip: float = setting(1.0, "the largest norm of the gradient")
    point_weight: float = setting(0.0, "the share of the loss that is the log of each table's error", least=0)
    regression_weight: float = setting(1.0, "against classification", least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("lr", "clip"):
            if not getattr(self, name) > 0:
                raise ValueError(f"optimizer.{name} must be a positive number; got {getattr(self, name)!r}.")
        for name in ("warmup", "point_weight"):
            if getattr(self, name) > 1:
                raise ValueError(f"optimizer.{name} is a share, from 0 to 1; got {getattr(self, name)!r}.")

    def rate(self, progress: float) -> float:
        """The learning rate once that share of the budget is spent."""
        rise = min(1.0, 0.02 + progress / self.warmup) if self.warmup else 1.0
        fall = (1 + math.cos(math.pi * progress)) / 2 if self.decay == "cosine" else min(1.0, (1 - progress) / 0.7)
        return self.lr * rise * fall


@dataclass(frozen=True)
class TrainerSettings(Settings):
    """A run's budget, and the hardware that spends it. `pfnbench train --help` explains each setting.

    Example:
        TrainSettings(trainer=TrainerSettings(max_minutes=20, clock="cpu", threads=1))
    """

    prefix: ClassVar[str] = "trainer."
    max_steps: int | None = setting(None, "training ends at whichever limit comes first", least=0)
    max_minutes: float | None = setting(None, "spent in training steps", least=0)
    default_steps: int = setting(2000, "the limit if neither of those is set", least=0)
    clock: str = setting("wall", "cpu counts processor time, which other jobs do not use up", choices=tuple(CLOCKS))
    draws: int = setting(1, "batches in each step, each with its own sizes; they add no memory", least=1)
    validation_batches: int = setting(16, "the same for every seed", least=1)
    validations: int = setting(10, "times in a run", least=1)
    checkpoint_seconds: float = setting(60.0, "between checkpoints", least=0)
    accelerator: str | None = setting(None, "cuda where there is one, else cpu")
    devices: int = setting(1, "on each machine; more than one runs DDP", least=1)
    nodes: int = setting(1, "machines", least=1)
    threads: int | None = setting(None, "torch's default", least=1)
    workers: int = setting(0, "processes that sample the prior", least=0)
    precision: str = setting("32-true", "bf16-mixed keeps float32 weights", choices=("32-true", "bf16-mixed"))
    compile: bool = setting(False, "torch.compile the model's blocks, once for all shapes")
    save_half: bool = setting(False, "store the finished weights in float16")
    callbacks: dict[str, Any] = setting({}, "Lightning's or your own, as in trainer.callbacks.NAME._target_=CLASS")

    @property
    def ranks(self) -> int:
        return self.devices * self.nodes

    def progress(self, step: int, spent: Mapping[str, float]) -> float:
        """The share of the budget that is spent. `spent` holds the seconds on each of `CLOCKS`."""
        steps = self.default_steps if self.max_steps is self.max_minutes is None else self.max_steps
        shares = ((step, steps), (spent[CLOCKS[self.clock]] / 60, self.max_minutes))
        return min(1.0, max(used / limit if limit else 1.0 for used, limit in shares if limit is not None))


@dataclass(frozen=True)
class TrainSettings(CommandSettings):
    """What `train` takes. `configure` fills it from the names of the command line, with a model's own recipe.

    Example:
        TrainSettings(model=Architecture("row", {"attention": "va"}), trainer=TrainerSettings(max_steps=100))
    """

    command: ClassVar[str] = "train"
    parts: ClassVar[tuple[str, ...]] = ("prior", "model")
    prior: Part = field(default_factory=lambda: Part("pfnbench.priors.gp.GPPrior"))
    model: Architecture = field(default_factory=lambda: Architecture("row"))
    out: str = setting("runs/train", "the command adds a digest of its overrides, so that repeating it carries on")
    seed: int = setting(0, "of the first weights and of the tables", least=0)
    init: str | None = setting(None, "start from the weights of a shipped model or a run")
    plugins: list[str] = setting([], "your modules that register parts")
    optimizer: OptimizerSettings = field(default_factory=OptimizerSettings)
    trainer: TrainerSettings = field(default_factory=TrainerSettings)
    logger: LoggerSettings = field(default_factory=LoggerSettings)
