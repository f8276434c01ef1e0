"""model.safetensors: the weights, and a JSON record of plain values that says how to rebuild and use them."""

import inspect
import json
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch

from pfnbench.formats import check_version
from pfnbench.models.base import PFN
from pfnbench.models.kernel.migration import FORMAT_1_SETTINGS, migrate_weights
from pfnbench.models.registry import ARCHITECTURES, ATTENTION_RULES
from pfnbench.priors.base import Domain

FORMAT_VERSION = 2
FILE_NAME = "model.safetensors"
SHIPPED = Path(__file__).parents[1] / "weights"
# Version 1 stored these for every attention rule, though only residual DVA used them.
RESIDUAL_SETTINGS = ("solver_steps", "solver_heads", "low_rank")


def build_model(settings: dict[str, Any], domain: Domain) -> PFN:
    options = dict(settings)
    return ARCHITECTURES[options.pop("architecture")](domain, **options)


def migrate_model_settings(settings: dict[str, Any], format_version: int) -> dict[str, Any]:
    """A stored model's settings, as today's constructors take them."""
    if format_version == 1 and settings["architecture"] == "kernel":
        return FORMAT_1_SETTINGS | settings
    if format_version == 1 and settings["architecture"] == "row":
        unused = set(RESIDUAL_SETTINGS) - set(inspect.signature(ATTENTION_RULES[settings["attention"]]).parameters)
        whole = {"head_width": None, "low_rank": False} | settings
        return {name: value for name, value in whole.items() if name not in unused}
    return settings


def serialise_model(model: PFN, config: dict[str, Any], training: dict[str, Any], half: bool = False) -> bytes:
    """`config` is the run's; its `model` entry rebuilds the network. `half` stores float32 weights as float16."""
    record = {
        "format_version": FORMAT_VERSION,
        "config": config,
        "domain": asdict(model.domain),
        "kinds": model.domain.kinds,
        "training": training,
    }
    weights = {name: tensor.detach().cpu().contiguous() for name, tensor in model.state_dict().items()}
    if half:
        weights |= {name: tensor.half() for name, tensor in weights.items() if tensor.dtype == torch.float32}
    return safetensors.torch.save(weights, metadata={"pfnbench": json.dumps(record)})


@cache
def shipped_models() -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in SHIPPED.glob("*.safetensors")))


def locate_model(name: str | Path) -> Path:
    """A shipped model's name, a run's folder, or a weights file."""
    if name in shipped_models():
        return SHIPPED / f"{name}.safetensors"
    path = Path(name).expanduser()
    path = path / FILE_NAME if path.is_dir() else path
    if not path.is_file():
        raise FileNotFoundError(
            f"No model at {path}. Give a finished run's folder or a shipped model: {', '.join(shipped_models())}."
        )
    return path


def read_record(path: Path) -> dict[str, Any]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            record = json.loads((file.metadata() or {})["pfnbench"])
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is truncated, or is not a safetensors file ({error}).") from None
    except (KeyError, json.JSONDecodeError):
        raise ValueError(f"{path} was not written by pfnbench.") from None
    check_version(path, record["format_version"], FORMAT_VERSION)
    return record


def stages(record: dict[str, Any]) -> list[dict[str, Any]]:
    """The record of each run that trained these weights, first to last."""
    earlier = record["training"].get("earlier")
    return [*stages(earlier), record] if earlier else [record]


def load_model(name: str | Path) -> PFN:
    """A shipped model by name, a run's folder or a weights file, as a network on the CPU, in evaluation mode.

    Example:
        distribution = load_model("kernel")(batch.context, batch.x_query)
    """
    path = locate_model(name)
    record = read_record(path)
    try:
        settings = migrate_model_settings(record["config"]["model"], record["format_version"])
        weights = safetensors.torch.load_file(path)
        if record["format_version"] == 1 and settings["architecture"] == "kernel":
            weights = migrate_weights(weights)
        # Building draws initial weights; the caller's random stream must not move.
        with torch.random.fork_rng(devices=[]):
            model = build_model(settings, Domain(**record["domain"]))
        model.load_state_dict(weights)
    except (KeyError, TypeError, RuntimeError) as error:
        raise ValueError(f"The weights and settings in {path} do not fit together: {error}") from None
    return model.eval()
