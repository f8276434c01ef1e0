"""A training run: start it, resume it, or find it already done."""

import csv
import io
import logging
import os
import pickle
import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from lightning import Trainer
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.plugins.environments import LightningEnvironment

from pfnbench.models.storage import FILE_NAME, serialise_model, stages
from pfnbench.priors.base import derive_seed
from pfnbench.runs.folder import exclusive, write_atomically
from pfnbench.runs.provenance import provenance
from pfnbench.runs.tracking import wandb_run
from pfnbench.training.callbacks import AtomicCheckpoints, BudgetBar, BudgetKeeper, Stopped, Threads
from pfnbench.training.data import PriorData
from pfnbench.training.module import PFNModule
from pfnbench.training.prepare import Prepared, accelerator, earlier_record, prepare
from pfnbench.training.ranks import check_world_size, train_in_own_process
from pfnbench.training.record import CHECKPOINT, check_folder, claim_folder, decisive
from pfnbench.training.settings import TrainerSettings, TrainSettings
from pfnbench.training.tracking import StepLogger, log_weights

RANK_VARIABLES = ("RANK", "LOCAL_RANK", "NODE_RANK", "SLURM_PROCID")
log = logging.getLogger(__name__)


def _trainer(settings: TrainerSettings, out: Path, logger: Any) -> Trainer:
    several = settings.ranks > 1
    keeper = BudgetKeeper(out / CHECKPOINT, settings.checkpoint_seconds, settings.validations)
    return Trainer(
        accelerator=accelerator(settings),
        devices=settings.devices,
        num_nodes=settings.nodes,
        # A step that holds one kind of task leaves the other kind's head unused.
        strategy="ddp_find_unused_parameters_true" if several else "auto",
        use_distributed_sampler=False,
        max_epochs=-1,
        val_check_interval=1,
        check_val_every_n_epoch=None,
        num_sanity_val_steps=0,
        logger=logger,
        callbacks=[Threads(settings.threads), BudgetBar(), keeper],
        # A run on one device takes no part in the cluster job that it may find itself in.
        plugins=[AtomicCheckpoints()] if several else [AtomicCheckpoints(), LightningEnvironment()],
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        default_root_dir=out,
    )


def _fit(trainer: Trainer, module: PFNModule, data: PriorData, checkpoint: Path) -> None:
    step = 0
    if checkpoint.exists():
        try:
            stored = torch.load(checkpoint, map_location="cpu", weights_only=True)
            module.on_load_checkpoint(stored)
            module.load_state_dict(stored["state_dict"])
            step = stored["global_step"]
        except (RuntimeError, EOFError, OSError, KeyError, pickle.UnpicklingError):
            raise ValueError(
                f"{checkpoint} is damaged, or holds more than plain values. Delete it to start again."
            ) from None
    if module.budget.progress(step, module.spent) < 1:
        trainer.fit(module, data, ckpt_path=checkpoint if step else None, weights_only=True)
    elif not module.curve:
        trainer.validate(module, data, verbose=False)


def _save(module: PFNModule, settings: TrainSettings, earlier: dict[str, Any]) -> None:
    out, table = Path(settings.out), io.StringIO()
    writer = csv.DictWriter(table, list({name: None for point in module.curve for name in point}))
    writer.writeheader()
    writer.writerows(module.curve)
    write_atomically(out / "curve.csv", table.getvalue())
    weights = sum(parameter.numel() for parameter in module.parameters())
    training = module.spent | {"steps": module.curve[-1]["step"], "weights": weights, "validation": module.curve[-1]}
    training |= {"earlier": earlier} if earlier else {}
    config = decisive(settings.to_mapping())
    write_atomically(out / FILE_NAME, serialise_model(module.model, config, training | provenance()))


def is_leader(settings: TrainerSettings) -> bool:
    """Whether this process is the one that writes the run's files."""
    return settings.ranks == 1 or not any(int(os.environ.get(name, 0)) for name in RANK_VARIABLES)


def train_here(run: Prepared, group: str) -> None:
    """This process's part of the run. Raises `Stopped` after a signal, once the checkpoint is saved."""
    settings, out = run.settings, Path(run.settings.out)
    leader = is_leader(settings.trainer)
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module="lightning")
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
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(settings.trainer.threads or torch.get_num_threads())
        stack.callback(torch.set_flush_denormal, False)
        torch.set_flush_denormal(True)
        stack.enter_context(torch.random.fork_rng(devices=[]))

        earlier = earlier_record(settings)
        # With the same seed, a later stage would see the earlier one's tables again.
        seed = derive_seed("stage", len(stages(earlier)), settings.seed) if earlier else settings.seed
        sizes = settings.trainer
        data = PriorData(run.prior, seed, sizes.draws, sizes.validation_batches, sizes.workers)
        module = PFNModule(run.model, settings.optimizer, settings.trainer, settings.seed)
        _fit(_trainer(settings.trainer, out, logger), module, data, out / CHECKPOINT)
        if leader:
            _save(module, settings, earlier)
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
