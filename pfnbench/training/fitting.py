"""Lightning's Trainer, set up for one run, and the fit that starts or resumes it."""

import logging
import pickle
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
from lightning import Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.plugins.environments import LightningEnvironment

from pfnbench.training.callbacks import AtomicCheckpoints, ProgressBar, StopAndSave, Threads
from pfnbench.training.compiling import compiled_blocks
from pfnbench.training.data import PriorData
from pfnbench.training.module import PFNModule
from pfnbench.training.prepare import accelerator, build_callbacks
from pfnbench.training.record import CHECKPOINT
from pfnbench.training.settings import TrainerSettings


def _trainer(settings: TrainerSettings, out: Path, logger: Any) -> Trainer:
    several, chosen = settings.ranks > 1, build_callbacks(settings)
    stopping = StopAndSave(out / CHECKPOINT, settings.checkpoint_seconds, settings.validations)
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
        callbacks=[Threads(settings.threads), ProgressBar(), *chosen, stopping],
        # A run on one device takes no part in the cluster job that it may find itself in.
        plugins=[AtomicCheckpoints()] if several else [AtomicCheckpoints(), LightningEnvironment()],
        enable_checkpointing=any(isinstance(callback, Checkpoint) for callback in chosen),
        enable_progress_bar=False,
        enable_model_summary=False,
        default_root_dir=out,
    )


@contextmanager
def _process_settings(module: PFNModule) -> Iterator[None]:
    """What training changes of the whole process, undone afterwards."""
    settings = module.budget
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module="lightning")
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(settings.threads or torch.get_num_threads())
        stack.callback(torch.set_flush_denormal, False)
        torch.set_flush_denormal(True)
        # cuDNN's attention plans anew for every shape, and nearly every batch has a new one.
        stack.callback(torch.backends.cuda.enable_cudnn_sdp, torch.backends.cuda.cudnn_sdp_enabled())
        torch.backends.cuda.enable_cudnn_sdp(False)
        stack.enter_context(torch.random.fork_rng(devices=[]))
        if settings.compile:
            stack.enter_context(compiled_blocks(module.model))
        yield


def _restore(module: PFNModule, checkpoint: Path) -> int:
    """Returns the checkpoint's step. Lightning would not load a run that has already spent its budget."""
    try:
        stored = torch.load(checkpoint, map_location="cpu", weights_only=True)
        module.on_load_checkpoint(stored)
        module.load_state_dict(stored["state_dict"])
        return stored["global_step"]
    except (RuntimeError, EOFError, OSError, KeyError, pickle.UnpicklingError):
        raise ValueError(
            f"{checkpoint} is damaged, or holds more than plain values. Delete it to start again."
        ) from None


def fit(module: PFNModule, data: PriorData, out: Path, logger: Any) -> None:
    """Spends what is left of the module's budget, from the checkpoint in `out` if there is one."""
    checkpoint = out / CHECKPOINT
    with _process_settings(module):
        trainer = _trainer(module.budget, out, logger)
        step = _restore(module, checkpoint) if checkpoint.exists() else 0
        if module.budget.progress(step, module.spent) < 1:
            trainer.fit(module, data, ckpt_path=checkpoint if step else None, weights_only=True)
        elif not module.curve:
            trainer.validate(module, data, verbose=False)
