"""A training run: start it, resume it, or find it already done."""

import logging
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.loggers import CSVLogger

from pfnbench.models.storage import FILE_NAME, stages
from pfnbench.priors.base import derive_seed
from pfnbench.runs.folder import exclusive
from pfnbench.runs.tracking import wandb_run
from pfnbench.training.callbacks import Stopped
from pfnbench.training.data import PriorData
from pfnbench.training.fitting import fit
from pfnbench.training.module import PFNModule
from pfnbench.training.outputs import write_outputs
from pfnbench.training.prepare import Prepared, accelerator, earlier_record, prepare
from pfnbench.training.ranks import check_world_size, is_leader, train_in_own_process
from pfnbench.training.record import CHECKPOINT, check_folder, claim_folder
from pfnbench.training.settings import TrainSettings
from pfnbench.training.tracking import StepLogger, log_weights

log = logging.getLogger(__name__)


def train_here(run: Prepared, group: str) -> None:
    """This process's part of the run. Raises `Stopped` after a signal, once the checkpoint is saved."""
    settings, out = run.settings, Path(run.settings.out)
    leader = is_leader(settings.trainer)
    with ExitStack() as stack:
        logger: Any = False
        if leader:
            stack.enter_context(exclusive(out))
            if check_folder(run):  # another process may have finished it since the caller looked
                return
            resumed = (out / CHECKPOINT).exists()
            claim_folder(run)
            config = settings.to_mapping()
            tracked = stack.enter_context(wandb_run(settings.logger, out, "train", config, group, replace=not resumed))
            logger = StepLogger(tracked) if tracked else CSVLogger(out, name="logs")

        earlier = earlier_record(settings)
        # With the same seed, a later stage would see the earlier one's tables again.
        seed = derive_seed("stage", len(stages(earlier)), settings.seed) if earlier else settings.seed
        sizes = settings.trainer
        data = PriorData(run.prior, seed, sizes.draws, sizes.validation_batches, sizes.workers)
        module = PFNModule(run.model, settings.optimizer, settings.trainer, settings.seed)
        fit(module, data, out, logger)
        if leader:
            write_outputs(module, settings, earlier)
            if tracked:
                log_weights(tracked, out / FILE_NAME)


def train(settings: TrainSettings, group: str | None = None) -> Path:
    """Trains a PFN, or carries on from the checkpoint in `settings.out`. Returns the path of the weights.

    Args:
        settings: Those of `pfnbench train`.
        group: The run's group in W&B; by default the name of `out`.

    Example:
        train(configure(TrainSettings, {"model.attention": "va", "trainer.max_steps": 100, "out": "runs/va"}))
    """
    run, out = prepare(settings), Path(settings.out)
    if check_folder(run):
        log.info("%s is already trained.", out)
        return out / FILE_NAME
    if accelerator(settings.trainer) == "cuda" and torch.cuda.device_count() < 1:
        raise ValueError("trainer.accelerator asks for CUDA, and PyTorch finds none here.")
    try:
        if settings.trainer.ranks > 1:
            check_world_size(settings.trainer)
            train_in_own_process(settings, group or out.name)
        else:
            train_here(run, group or out.name)
    except Stopped as stop:
        log.warning("Stopped by %s; %s holds the last step.", stop.signal.name, out / CHECKPOINT)
        raise stop.for_the_caller() from None
    log.info("Wrote %s", out / FILE_NAME)
    return out / FILE_NAME
