"""One LightningModule for every model."""

import time
from collections import defaultdict
from statistics import fmean
from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor

from pfnbench.models import PFN, KernelPFN
from pfnbench.models.kernel.migration import migrate_checkpoint
from pfnbench.priors import Batch
from pfnbench.priors.base import derive_seed
from pfnbench.training.muon import Muon
from pfnbench.training.objective import measure, training_loss
from pfnbench.training.settings import CLOCKS, OptimizerSettings, TrainerSettings

OPTIMIZERS = {"adamw": torch.optim.AdamW, "muon": Muon}
CHECKPOINT_VERSION = 2
STEPS_BETWEEN_LOGS = 10


class PFNModule(LightningModule):
    def __init__(self, model: PFN, recipe: OptimizerSettings, budget: TrainerSettings, seed: int) -> None:
        super().__init__()
        self.model, self.recipe, self.budget, self.seed = model, recipe, budget, seed
        # Spent in training steps, sampling included and validation not; kept across restarts.
        self.spent = {"seconds": 0.0, "cpu_seconds": 0.0, "tables": 0}
        self.curve: list[dict[str, float]] = []
        self._measures: dict[str, list[float]] = defaultdict(list)
        self._restart_clock()

    @property
    def progress(self) -> float:
        return self.budget.progress(self.global_step, self.spent)

    def _restart_clock(self) -> None:
        self._clock = (time.perf_counter(), time.process_time())

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return OPTIMIZERS[self.recipe.name](self.parameters(), lr=self.recipe.lr, weight_decay=self.recipe.weight_decay)

    def on_train_start(self) -> None:
        self._spent_at_last_log = dict(self.spent)
        self._restart_clock()

    def training_step(self, draws: list[Batch], index: int) -> Tensor:
        # Whatever the model draws at random is a function of the step too, so resuming repeats an unbroken run.
        torch.default_generator.manual_seed(derive_seed("step", self.seed, self.global_step, self.global_rank))
        rate = self.recipe.rate(self.progress)
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = rate
        losses = [
            training_loss(self.model(draw.context, draw.x_query), draw, self.recipe.point_weight)
            * (1 if draw.context.classes else self.recipe.regression_weight)
            for draw in draws
        ]
        loss = torch.stack(losses).mean()
        self._step: dict[str, Any] = {"loss": loss.detach(), "learning_rate": rate}
        self.spent["tables"] += sum(len(draw.x_query) for draw in draws) * self.trainer.world_size
        return loss

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        norm = torch.nn.utils.clip_grad_norm_(self.parameters(), self.recipe.clip)
        self._step["gradient_norm"] = norm
        if not norm.isfinite():
            # One degenerate table must not poison the weights.
            optimizer.zero_grad()
            self.spent["skipped_steps"] = self.spent.get("skipped_steps", 0) + 1
            if self.spent["skipped_steps"] > 10 + 0.05 * self.global_step:
                raise FloatingPointError("Training keeps giving non-finite gradients. Lower optimizer.lr.")

    def account_for_step(self) -> None:
        """Every rank takes the first one's clock, so that all stop on the same step."""
        wall, cpu = self._clock
        self._restart_clock()
        wall, cpu = self.trainer.strategy.broadcast((self._clock[0] - wall, self._clock[1] - cpu))
        self.spent["seconds"] += wall
        self.spent["cpu_seconds"] += cpu
        if self.logger and (self.global_step % STEPS_BETWEEN_LOGS == 0 or self.progress >= 1):
            tables, seconds = (self.spent[name] - self._spent_at_last_log[name] for name in ("tables", "seconds"))
            values = self._step | {"tables_per_second": tables / seconds}
            self.logger.log_metrics({f"train/{name}": float(value) for name, value in values.items()}, self.global_step)
            self._spent_at_last_log = dict(self.spent)

    def validation_step(self, draws: list[Batch], index: int) -> None:
        for draw in draws:
            for name, value in measure(self.model(draw.context, draw.x_query), draw).items():
                self._measures[name].append(float(value))

    def on_validation_epoch_end(self) -> None:
        means = {name: fmean(values) for name, values in self._measures.items()}
        self._measures.clear()
        point = {"step": self.global_step} | {name: self.spent[name] for name in (*CLOCKS.values(), "tables")} | means
        self.curve = [earlier for earlier in self.curve if earlier["step"] < self.global_step] + [point]
        if self.logger:
            self.logger.log_metrics({f"validation/{name}": value for name, value in means.items()}, self.global_step)
        self._restart_clock()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["pfnbench"] = {"format_version": CHECKPOINT_VERSION, "spent": self.spent, "curve": self.curve}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        stored = checkpoint["pfnbench"]
        if stored["format_version"] > CHECKPOINT_VERSION:
            raise ValueError("This checkpoint comes from a newer release. Upgrade pfnbench.")
        if stored["format_version"] == 1 and isinstance(self.model, KernelPFN):
            # Lightning reads the weights and the optimiser's state from this same mapping afterwards.
            checkpoint |= migrate_checkpoint(checkpoint, [name for name, _ in self.model.named_parameters()])
        self.spent, self.curve = stored["spent"], stored["curve"]
