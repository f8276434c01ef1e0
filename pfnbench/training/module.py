"""One LightningModule for every model."""

import time
from collections import defaultdict
from statistics import fmean
from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor

from pfnbench.formats import check_version
from pfnbench.models import PFN, KernelPFN
from pfnbench.models.kernel.migration import migrate_checkpoint
from pfnbench.priors import Batch, MixedBatch
from pfnbench.priors.base import derive_seed
from pfnbench.training.objective import draw_losses, measure
from pfnbench.training.optimizers import AdamW, Muon
from pfnbench.training.settings import CLOCKS, OptimizerSettings, TrainerSettings

CHECKPOINT_VERSION = 2
# Only these steps read a value back from the device, and so wait for it.
STEPS_BETWEEN_LOGS = 10


class PFNModule(LightningModule):
    """Trains `model` by the `recipe` until the `budget` is spent, and keeps the validation curve."""

    def __init__(self, model: PFN, recipe: OptimizerSettings, budget: TrainerSettings, seed: int) -> None:
        super().__init__()
        self.model, self.recipe, self.budget, self.seed = model, recipe, budget, seed
        # Spent in training steps, sampling included and validation not; kept across restarts.
        self.spent = {"seconds": 0.0, "cpu_seconds": 0.0, "tables": 0}
        self.curve: list[dict[str, float]] = []
        self._measures: dict[str, list[float]] = defaultdict(list)
        self._uncounted_skips: Any = 0
        self._host_group: Any = None
        self._restart_clock()

    @property
    def progress(self) -> float:
        return self.budget.progress(self.global_step, self.spent)

    @property
    def mixed_precision(self) -> bool:
        return self.budget.precision == "bf16-mixed"

    def _restart_clock(self) -> None:
        self._clock = (time.perf_counter(), time.process_time())

    def configure_optimizers(self) -> AdamW:
        common = (self.parameters(), self.recipe.lr, self.recipe.weight_decay)
        if self.recipe.name == "adamw":
            return AdamW(*common)
        return Muon(*common, bfloat16=self.mixed_precision and self.device.type == "cuda")

    def on_train_start(self) -> None:
        if self.trainer.world_size > 1:
            self._host_group = torch.distributed.new_group(backend="gloo")
        self._spent_at_last_log = dict(self.spent)
        self._restart_clock()

    def over_ranks(self, *values: float) -> list[list[float]]:
        """Each value as every rank has it. The hosts exchange them, so that none waits for its device."""
        if self._host_group is None:
            return [[value] for value in values]
        gathered = [torch.zeros(len(values), dtype=torch.float64) for _ in range(self.trainer.world_size)]
        torch.distributed.all_gather(gathered, torch.tensor(values, dtype=torch.float64), self._host_group)
        return torch.stack(gathered, 1).tolist()

    def training_step(self, draws: list[Batch | MixedBatch], index: int) -> Tensor:
        """The loss is the mean over the step's tables.

        Each draw's gradient is taken before the next draw runs, so memory holds one at a time. The last is left to
        Lightning, and only that backward pass sums the gradients over the ranks.
        """
        # Whatever the model draws at random is a function of the step too, so resuming repeats an unbroken run.
        torch.default_generator.manual_seed(derive_seed("step", self.seed, self.global_step, self.global_rank))
        rate = self.recipe.rate(self.progress)
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = rate
        self.trainer.optimizers[0].zero_grad()
        tables, shares = sum(draw.tables for draw in draws), []
        for draw in draws:
            share = draw_losses(self.model, draw, self.recipe, self.mixed_precision).sum() / tables
            shares.append(share.detach())
            if len(shares) < len(draws):
                share.backward()
        self._step: dict[str, Any] = {"loss": sum(shares), "learning_rate": rate, "tables": tables}
        return share

    def optimizer_zero_grad(self, *_: Any) -> None:
        """Lightning calls this after `training_step`, where it would lose the earlier draws' gradients."""

    def on_before_optimizer_step(self, optimizer: Any) -> None:
        norm = torch.nn.utils.clip_grad_norm_(self.parameters(), self.recipe.clip)
        self._step["gradient_norm"] = norm
        # One degenerate table must not poison the weights.
        optimizer.found_inf = (~norm.isfinite()).float()
        self._uncounted_skips = self._uncounted_skips + optimizer.found_inf

    def _count_skipped_steps(self) -> None:
        if skipped := int(self._uncounted_skips):
            self.spent["skipped_steps"] = self.spent.get("skipped_steps", 0) + skipped
        self._uncounted_skips = 0
        if self.spent.get("skipped_steps", 0) > 10 + 0.05 * self.global_step:
            raise FloatingPointError("Training keeps giving non-finite gradients. Lower optimizer.lr.")

    def account_for_step(self) -> None:
        """Every rank takes the first one's clock, so that all stop on the same step."""
        wall, cpu = self._clock
        self._restart_clock()
        walls, cpus, counts = self.over_ranks(self._clock[0] - wall, self._clock[1] - cpu, self._step.pop("tables"))
        self.spent["seconds"] += walls[0]
        self.spent["cpu_seconds"] += cpus[0]
        self.spent["tables"] += int(sum(counts))
        if self.global_step % STEPS_BETWEEN_LOGS and self.progress < 1:
            return
        self._count_skipped_steps()
        if self.logger:
            tables, seconds = (self.spent[name] - self._spent_at_last_log[name] for name in ("tables", "seconds"))
            values = self._step | {"tables_per_second": tables / seconds}
            self.logger.log_metrics({f"train/{name}": float(value) for name, value in values.items()}, self.global_step)
            self._spent_at_last_log = dict(self.spent)

    def validation_step(self, draws: list[Batch], index: int) -> None:
        """In full precision, as the finished model predicts."""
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
        # For callbacks that monitor a score.
        self.log_dict({f"validation/{name}": value for name, value in means.items()}, logger=False)
        self._restart_clock()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._count_skipped_steps()
        checkpoint["pfnbench"] = {"format_version": CHECKPOINT_VERSION, "spent": self.spent, "curve": self.curve}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        stored = checkpoint["pfnbench"]
        check_version("This checkpoint", stored["format_version"], CHECKPOINT_VERSION)
        if stored["format_version"] == 1 and isinstance(self.model, KernelPFN):
            # Lightning reads the weights and the optimiser's state from this same mapping afterwards.
            checkpoint |= migrate_checkpoint(checkpoint, [name for name, _ in self.model.named_parameters()])
        self.spent, self.curve = stored["spent"], stored["curve"]
