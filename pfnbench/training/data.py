"""One DataModule for every prior. A step's data is a function of (seed, step, rank) alone.

A prior that lengthens its tables also reads the share of the budget that is spent. With a budget in steps that is a
function of the step; with one in minutes it follows the clock, as the learning rate does.
"""

import inspect
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from lightning import LightningDataModule
from torch.utils.data import DataLoader, Dataset

from pfnbench.priors import Batch, MixedBatch, Prior, generator_for

Draw = Batch | MixedBatch


@dataclass(frozen=True)
class Steps(Dataset):
    """Item `(step, progress)` is that step's `draws` batches, each with sizes of its own.

    Unless `mixed`, a batch of several kinds of task comes as one batch for each. `device` goes to the prior's `sample`.
    """

    prior: Any
    seed: int
    rank: int
    draws: int
    mixed: bool = False
    device: torch.device | None = None

    def __getitem__(self, place: tuple[int, float]) -> list[Draw]:
        step, progress = place
        generators = (generator_for("train", self.seed, step, self.rank, draw) for draw in range(self.draws))
        return [batch for generator in generators for batch in self._sample(generator, progress)]

    def _sample(self, generator: torch.Generator, progress: float) -> list[Draw]:
        if hasattr(self.prior, "sample_mixed"):
            batch = self.prior.sample_mixed(generator, progress)
            return [batch] if self.mixed else batch.by_kind()
        return [self.prior.sample(generator, device=self.device) if self.device else self.prior.sample(generator)]


def validation_batches(prior: Prior, count: int) -> list[Batch]:
    """The same for every seed, so that runs compare; never seen in training."""
    return [prior.sample(generator_for("validation", index)) for index in range(count)]


def _unchanged(item: list[Draw]) -> list[Draw]:
    return item


class _FromCurrentStep:
    """The places to sample. They are read when iteration starts, which is after a checkpoint has been restored."""

    def __init__(self, module: Any) -> None:
        self.module = module

    def __iter__(self) -> Iterator[tuple[int, float]]:
        for step in itertools.count(self.module.global_step):
            yield step, self.module.budget.progress(step, self.module.spent)


class PriorData(LightningDataModule):
    def __init__(self, prior: Prior, seed: int, draws: int, validation_count: int, workers: int = 0) -> None:
        super().__init__()
        self.prior, self.seed, self.draws, self.workers = prior, seed, draws, workers
        self.validation_count = validation_count

    def train_dataloader(self) -> DataLoader:
        assert self.trainer is not None
        module: Any = self.trainer.lightning_module
        steps = Steps(self.prior, self.seed, self.trainer.global_rank, self.draws, module.model.takes_mixed_batches)
        on_gpu = module.device.type == "cuda"
        workers, pinned = self.workers, on_gpu
        if on_gpu and "device" in inspect.signature(self.prior.sample).parameters:
            # Forked workers cannot use CUDA, and such a prior leaves them nothing to do.
            steps, workers, pinned = replace(steps, device=module.device), 0, False
        return DataLoader(
            steps, None, sampler=_FromCurrentStep(module), num_workers=workers, collate_fn=_unchanged, pin_memory=pinned
        )

    def val_dataloader(self) -> DataLoader:
        batches = [[batch] for batch in validation_batches(self.prior, self.validation_count)]
        return DataLoader(batches, None, collate_fn=_unchanged)  # type: ignore[arg-type]

    def transfer_batch_to_device(self, batch: list[Draw], device: torch.device, dataloader_idx: int) -> list[Draw]:
        return [draw.to(device) for draw in batch]
