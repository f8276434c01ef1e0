"""One DataModule for every prior. A step's data is a function of (seed, step, rank) alone."""

import itertools
from collections.abc import Iterator

import torch
from lightning import LightningDataModule
from torch.utils.data import DataLoader, Dataset

from pfnbench.priors import Batch, Prior, generator_for


class Steps(Dataset):
    """Item `step` is that step's `draws` batches, each with sizes of its own."""

    def __init__(self, prior: Prior, seed: int, rank: int, draws: int) -> None:
        self.prior, self.seed, self.rank, self.draws = prior, seed, rank, draws

    def __getitem__(self, step: int) -> list[Batch]:
        return [
            self.prior.sample(generator_for("train", self.seed, step, self.rank, draw)) for draw in range(self.draws)
        ]


def validation_batches(prior: Prior, count: int) -> list[Batch]:
    """The same for every seed, so that runs compare; never seen in training."""
    return [prior.sample(generator_for("validation", index)) for index in range(count)]


def _unchanged(item: list[Batch]) -> list[Batch]:
    return item


class PriorData(LightningDataModule):
    def __init__(self, prior: Prior, seed: int, draws: int, validation_count: int, workers: int = 0) -> None:
        super().__init__()
        self.prior, self.seed, self.draws, self.workers = prior, seed, draws, workers
        self.validation = [[batch] for batch in validation_batches(prior, validation_count)]

    def train_dataloader(self) -> DataLoader:
        assert self.trainer is not None
        trainer = self.trainer

        class FromCurrentStep:
            """Read when iteration starts, which is after a checkpoint has been restored."""

            def __iter__(self) -> Iterator[int]:
                return itertools.count(trainer.global_step)

        steps = Steps(self.prior, self.seed, trainer.global_rank, self.draws)
        return DataLoader(steps, None, sampler=FromCurrentStep(), num_workers=self.workers, collate_fn=_unchanged)

    def val_dataloader(self) -> DataLoader:
        return DataLoader(self.validation, None, collate_fn=_unchanged)  # type: ignore[arg-type]

    def transfer_batch_to_device(self, batch: list[Batch], device: torch.device, dataloader_idx: int) -> list[Batch]:
        return [draw.to(device) for draw in batch]
