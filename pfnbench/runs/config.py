"""Hydra configs as plain values, and the objects that they name."""

import importlib
import sys
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import InstantiationException
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue

CONF = Path(str(files("pfnbench.conf")))


def plain(config: DictConfig) -> dict[str, Any]:
    try:
        return OmegaConf.to_container(config, resolve=True, throw_on_missing=True)  # type: ignore[return-value]
    except MissingMandatoryValue as error:
        raise ValueError(f"Give a value for {error.full_key}, as in {error.full_key}=...") from None


def compose_config(command: str, overrides: Sequence[str] = ()) -> dict[str, Any]:
    """What `pfnbench <command> <overrides>` would run with."""
    if GlobalHydra.instance().is_initialized():
        return plain(compose(command, list(overrides)))
    with initialize_config_dir(str(CONF), version_base="1.3"):
        return plain(compose(command, list(overrides)))


def build(settings: dict[str, Any], **arguments: Any) -> Any:
    """Only ever for a config that the user gave, never one from a stored file."""
    try:
        return instantiate(settings, _convert_="all", **arguments)
    except InstantiationException as error:
        cause = error.__cause__
        if isinstance(cause, ValueError | OSError):
            raise cause from None
        raise ValueError(" ".join(str(error).split("\n")[:2])) from None


def import_plugins(modules: Sequence[str]) -> None:
    """The user's modules, which may lie in the current folder."""
    if modules and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    for module in modules:
        try:
            importlib.import_module(module)
        except ModuleNotFoundError as error:
            raise ValueError(f"The plugin {module!r} could not be imported: {error}.") from None


def check_counts(settings: dict[str, Any], least: dict[str, int], prefix: str = "") -> None:
    """Each named setting is null, or a whole number no smaller than its entry in `least`."""
    for name, smallest in least.items():
        if settings[name] is not None and not (isinstance(settings[name], int) and settings[name] >= smallest):
            raise ValueError(f"{prefix}{name} must be a whole number, at least {smallest}; got {settings[name]!r}.")
