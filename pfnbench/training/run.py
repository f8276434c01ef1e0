"""A training run from its config: start, resume, or find it already done."""

import csv
import inspect
import io
import json
import logging
import os
import pickle
import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from lightning import Trainer
from lightning.pytorch.loggers import CSVLogger, WandbLogger

from pfnbench.models import PFN
from pfnbench.models.storage import (
    FILE_NAME,
    build_model,
    load_model,
    locate_model,
    read_record,
    serialise_model,
    stages,
)
from pfnbench.priors import Prior
from pfnbench.priors.base import derive_seed
from pfnbench.runs.config import build, check_counts, import_plugins
from pfnbench.runs.folder import differences, exclusive, write_atomically, write_json
from pfnbench.runs.provenance import provenance
from pfnbench.runs.tracking import LoggerSettings, wandb_run
from pfnbench.training.callbacks import AtomicCheckpoints, BudgetBar, Pace
from pfnbench.training.data import PriorData
from pfnbench.training.module import Budget, PFNModule, Recipe

# Settings of `trainer` that change the weights. The others may differ when a run is resumed.
DECISIVE = ("max_steps", "max_minutes", "draws", "devices", "nodes")
CHECKPOINT = "checkpoint.ckpt"
log = logging.getLogger(__name__)


def prepare(config: dict[str, Any]) -> tuple[Prior, PFNModule]:
    """Builds everything, so a bad setting fails here, before any long work."""
    import_plugins(config["plugins"])
    prior, trainer = build(config["prior"]), config["trainer"]
    counts = dict.fromkeys(("draws", "validation_batches", "validations", "devices", "nodes", "threads"), 1)
    check_counts(trainer, counts | {"workers": 0, "max_steps": 0}, "trainer.")
    torch.manual_seed(derive_seed("weights", config["seed"]))
    try:
        model = build_model(config["model"], prior.domain)
    except TypeError as error:
        raise ValueError(f"The model's settings do not fit it: {error}") from None
    if config["init"]:
        _start_from(config, model)
    # Minutes alone replace the default number of steps.
    steps = trainer["default_steps"] if trainer["max_steps"] is trainer["max_minutes"] is None else trainer["max_steps"]
    budget = Budget(steps, trainer["max_minutes"], trainer["clock"])
    return prior, PFNModule(model, Recipe(**config["optimizer"]), budget, config["seed"])


def _earlier_record(config: dict[str, Any]) -> dict[str, Any]:
    """That of the model which `init` names; empty without one."""
    return read_record(locate_model(str(config["init"]))) if config["init"] else {}


def _start_from(config: dict[str, Any], model: PFN) -> None:
    name = str(config["init"])
    try:
        model.load_state_dict(load_model(name).state_dict())
    except RuntimeError:
        settings = _earlier_record(config)["config"]
        raise ValueError(
            f"The weights of {name} do not fit this model and prior. They were made with model={settings['model']} "
            f"and prior={settings['prior']}."
        ) from None


def _decisive(config: dict[str, Any]) -> dict[str, Any]:
    trainer = {name: config["trainer"][name] for name in DECISIVE}
    start = {"init": config["init"]} if config.get("init") else {}
    return {name: config[name] for name in ("seed", "prior", "model", "optimizer")} | start | {"trainer": trainer}


def _with_defaults(settings: dict[str, Any], made: object) -> dict[str, Any]:
    """A setting that a stored config lacks came later, and its default is how that run was made."""
    parameters = inspect.signature(type(made)).parameters.values()
    return {item.name: item.default for item in parameters if item.default is not item.empty} | settings


def _claim(out: Path, config: dict[str, Any], built: dict[str, object]) -> None:
    record = out / "run.json"
    if not any((out / name).exists() for name in (FILE_NAME, CHECKPOINT)):
        write_json(record, {"config": config} | provenance())
    elif not record.exists():
        raise ValueError(f"{out} already holds a model. Choose another out.")
    else:
        both = (
            _decisive(one) | {name: _with_defaults(one[name], made) for name, made in built.items()}
            for one in (json.loads(record.read_text())["config"], config)
        )
        if changed := differences(*both):
            raise ValueError(f"{out} holds a run with other settings ({'; '.join(changed[:4])}). Choose another out.")


def accelerator(settings: dict[str, Any]) -> str:
    # Apple's GPUs lack float64.
    return settings["accelerator"] or ("cuda" if torch.cuda.is_available() else "cpu")


def _trainer(settings: dict[str, Any], out: Path, logger: Any) -> Trainer:
    several = settings["devices"] != 1 or settings["nodes"] != 1
    return Trainer(
        accelerator=accelerator(settings),
        devices=settings["devices"],
        num_nodes=settings["nodes"],
        # A step that holds one kind of task leaves the other kind's head unused.
        strategy="ddp_find_unused_parameters_true" if several else "auto",
        use_distributed_sampler=False,
        max_epochs=-1,
        val_check_interval=1,
        check_val_every_n_epoch=None,
        num_sanity_val_steps=0,
        logger=logger,
        callbacks=[Pace(out / CHECKPOINT, settings["checkpoint_seconds"], settings["validations"]), BudgetBar()],
        plugins=[AtomicCheckpoints()],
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
        except (RuntimeError, EOFError, OSError, pickle.UnpicklingError):
            raise ValueError(
                f"{checkpoint} is damaged, or holds more than plain values. Delete it to start again."
            ) from None
        module.load_state_dict(stored["state_dict"])
        module.on_load_checkpoint(stored)
        step = stored["global_step"]
    if module.budget.progress(step, module.spent) < 1:
        trainer.fit(module, data, ckpt_path=checkpoint if step else None, weights_only=True)
    elif not module.curve:
        trainer.validate(module, data, verbose=False)


def _save(module: PFNModule, config: dict[str, Any], earlier: dict[str, Any], out: Path) -> None:
    table = io.StringIO()
    writer = csv.DictWriter(table, list({name: None for point in module.curve for name in point}))
    writer.writeheader()
    writer.writerows(module.curve)
    write_atomically(out / "curve.csv", table.getvalue())
    weights = sum(parameter.numel() for parameter in module.parameters())
    training = module.spent | {"steps": module.curve[-1]["step"], "weights": weights, "validation": module.curve[-1]}
    training |= {"earlier": earlier} if earlier else {}
    write_atomically(out / FILE_NAME, serialise_model(module.model, _decisive(config), training | provenance()))


def train(config: dict[str, Any], out: Path, group: str | None = None) -> Path:
    """Returns the path of the weights."""
    prior, module = prepare(config)
    settings = config["trainer"]
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    leader = not any(int(os.environ.get(name, 0)) for name in ("RANK", "LOCAL_RANK", "NODE_RANK", "SLURM_PROCID"))
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module="lightning")
        logger: Any = False
        if leader:
            stack.enter_context(exclusive(out))
            _claim(out, config, {"prior": prior, "model": module.model})
            if (out / FILE_NAME).exists():
                log.info("%s is already trained.", out)
                return out / FILE_NAME
            run = stack.enter_context(
                wandb_run(LoggerSettings(**config["logger"]), out, "train", config, group or out.name)
            )
            logger = WandbLogger(experiment=run) if run else CSVLogger(out, name="logs")
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(settings["threads"] or torch.get_num_threads())
        stack.callback(torch.set_flush_denormal, False)
        torch.set_flush_denormal(True)

        earlier = _earlier_record(config)
        # With the same seed, a later stage would see the earlier one's tables again.
        seed = derive_seed("stage", len(stages(earlier)), config["seed"]) if earlier else config["seed"]
        data = PriorData(prior, seed, settings["draws"], settings["validation_batches"], settings["workers"])
        _fit(_trainer(settings, out, logger), module, data, out / CHECKPOINT)
        if leader:
            _save(module, config, earlier, out)
            log.info("Wrote %s", out / FILE_NAME)
    return out / FILE_NAME
