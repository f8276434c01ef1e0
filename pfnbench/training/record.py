"""run.json: the settings that a run was started with, and whether a command may carry on from it."""

from copy import deepcopy
from pathlib import Path
from typing import Any

from pfnbench.fingerprint import fingerprint
from pfnbench.formats import check_version
from pfnbench.models.registry import classes_in
from pfnbench.models.storage import FILE_NAME, migrate_model_settings, read_record
from pfnbench.priors import scm
from pfnbench.runs.folder import read_json, write_json
from pfnbench.runs.provenance import provenance
from pfnbench.settings.base import differences, flatten
from pfnbench.training.prepare import Prepared

FORMAT_VERSION = 2
RECORD, CHECKPOINT = "run.json", "checkpoint.ckpt"
# Settings of `trainer` that change the weights. The others may differ when a run is resumed.
DECISIVE = ("max_steps", "max_minutes", "default_steps", "clock", "draws", "devices", "nodes")
# So do these, where they differ from these values, under which every run was made before they existed.
DECISIVE_IF_CHANGED = {"precision": "32-true", "save_half": False, "callbacks": {}}


def decisive(config: dict[str, Any]) -> dict[str, Any]:
    """The part of a run's config that decides its weights."""
    trainer = {name: config["trainer"][name] for name in DECISIVE}
    for name, usual in DECISIVE_IF_CHANGED.items():
        if config["trainer"].get(name, usual) != usual:
            trainer[name] = config["trainer"][name]
    if trainer["max_minutes"] is None:
        del trainer["clock"]
    if trainer["max_minutes"] is not None or trainer["max_steps"] is not None:
        del trainer["default_steps"]
    start = {"init": config["init"]} if config["init"] else {}
    return {name: config[name] for name in ("seed", "prior", "model", "optimizer")} | start | {"trainer": trainer}


def _migrate_prior(prior: Any) -> Any:
    if not isinstance(prior, dict):
        return prior
    added = scm.FORMAT_1_SETTINGS if prior.get("_target_") == "pfnbench.priors.scm.SCMPrior" else {}
    return added | {name: _migrate_prior(value) for name, value in prior.items()}


def migrate(record: dict[str, Any]) -> dict[str, Any]:
    """The record's config in today's layout. A setting that came later gets the value under which that run was made."""
    config = deepcopy(record["config"])
    if record.get("format_version", 1) == 1:
        config["init"] = config.get("init") and str(config["init"])
        config["trainer"] = {"clock": "wall"} | config["trainer"]
        config["prior"] = _migrate_prior(config["prior"])
        config["model"] = migrate_model_settings(config["model"], 1)
    return config


def _plugin_code(run: Prepared) -> str:
    """A digest of the user's own classes in the prior and the model."""
    return fingerprint({type(run.prior), *classes_in(run.model)}, within=None).code


def _changes(record: dict[str, Any], run: Prepared) -> list[str]:
    stored, wanted = flatten(decisive(migrate(record))), flatten(decisive(run.settings.to_mapping()))
    if record.get("format_version", 1) == 1:
        # Format 1 did not spell out the defaults of users' own parts.
        recorded = stored.keys() | flatten(run.given.to_mapping()).keys()
        return differences(stored, {name: value for name, value in wanted.items() if name in recorded})
    edited = ["the code of your own parts has changed"] * (record["plugin_code"] != _plugin_code(run))
    return differences(stored, wanted) + edited


def check_folder(run: Prepared) -> bool:
    """Whether `out` holds this run, finished. Refuses a folder with another run, or with a damaged one."""
    out = Path(run.settings.out)
    if not any((out / name).exists() for name in (FILE_NAME, CHECKPOINT)):
        return False
    if not (out / RECORD).exists():
        raise ValueError(f"{out} already holds a model. Choose another out.")
    remedy = "Restore it, or choose another out."
    record = read_json(out / RECORD, remedy)
    try:
        check_version(out / RECORD, record.get("format_version", 1), FORMAT_VERSION)
        changed = _changes(record, run)
    except (KeyError, TypeError, AttributeError):
        raise ValueError(f"{out / RECORD} is damaged. {remedy}") from None
    if changed:
        raise ValueError(f"{out} holds a run with other settings ({'; '.join(changed[:4])}). Choose another out.")
    if not (out / FILE_NAME).exists():
        return False
    try:
        read_record(out / FILE_NAME)
    except ValueError as error:
        raise ValueError(f"{error} Delete it, and the same command writes it again from the checkpoint.") from None
    return True


def claim_folder(run: Prepared) -> None:
    """Records the settings, unless the run is being resumed."""
    out = Path(run.settings.out)
    if not (out / CHECKPOINT).exists():
        record = {"format_version": FORMAT_VERSION, "config": run.settings.to_mapping()}
        write_json(out / RECORD, record | {"plugin_code": _plugin_code(run)} | provenance())
