"""From YAML groups and single values to a command's typed settings."""

import difflib
import os
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import fields, is_dataclass, replace
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar, get_origin

import yaml
from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import ConfigKeyError, MissingMandatoryValue, OmegaConfBaseException

from pfnbench.settings.base import CommandSettings, OpenSettings, with_paths_as_text

CONF = Path(str(files("pfnbench.conf")))
Command = TypeVar("Command", bound=CommandSettings)
Filled = TypeVar("Filled")


class MissingSetting(ValueError):
    """A setting without a default was not given."""


def literal(value: Any) -> Any:
    """The value with its text escaped, so that OmegaConf takes no `${...}` in it for an interpolation."""
    if isinstance(value, Mapping):
        return {name: literal(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [literal(item) for item in value]
    return str(value).replace("${", r"\${") if isinstance(value, str | os.PathLike) else value


def quoted(text: str) -> str:
    """Any text as one value of Hydra's grammar."""
    return QuotedString(text, Quote.single).with_quotes()


def load_yaml(path: Path) -> dict[str, Any]:
    """Plain values, with interpolations left as they are."""
    try:
        loaded = OmegaConf.load(path)
    except (yaml.YAMLError, UnicodeDecodeError, OmegaConfBaseException) as error:
        raise ValueError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(loaded, DictConfig):
        raise ValueError(f"{path} must hold lines of the form `name: value`.")
    return OmegaConf.to_container(loaded)  # type: ignore[return-value]


def compose_groups(command: str | None, choices: Sequence[str], folders: Sequence[Path] = ()) -> DictConfig:
    """The YAML files that conf/COMMAND.yaml and choices such as `model=kernel` name, merged by Hydra."""
    search = [f"hydra.searchpath=[{','.join(quoted(f'file://{folder}') for folder in folders)}]"] if folders else []
    # A caller that is itself a Hydra application gets its own instance back.
    callers = copy(GlobalHydra.instance())
    GlobalHydra.instance().clear()
    try:
        with initialize_config_dir(str(CONF), version_base="1.3"):
            return compose(command, [*choices, *search], return_hydra_config=command is None)
    except (HydraException, yaml.YAMLError) as error:
        raise ValueError(" ".join(str(error).partition("Config search path")[0].split())) from None
    finally:
        GlobalHydra.set_instance(callers)


# A study composes the same few files hundreds of times. Users' files may change between calls, so they are not kept.
_packaged_groups = cache(compose_groups)


def no_such_setting(name: str, known: Sequence[str]) -> ValueError:
    section, _, last = name.rpartition(".")
    close = "".join(f" Did you mean {match}?" for match in difflib.get_close_matches(last, known, 1))
    listed = f"The settings{f' of {section}' if section else ''} are {', '.join(known)}." if known else "It has none."
    return ValueError(f"There is no setting {name!r}.{close} {listed}")


def _folders(config_dirs: Sequence[str | Path]) -> list[Path]:
    folders = [Path(folder).expanduser().resolve() for folder in config_dirs]
    if absent := [folder for folder in folders if not folder.is_dir()]:
        raise FileNotFoundError(f"No such config folder: {absent[0]}")
    return folders


def _first_line(error: OmegaConfBaseException) -> ValueError:
    return ValueError(f"{error.full_key or 'A setting'}: {str(error).splitlines()[0]}")


def _set(config: Any, name: str, value: Any, dotted: Sequence[str]) -> None:
    head, _, rest = name.partition(".")
    if name.startswith("~"):
        section, _, last = name[1:].rpartition(".")
        if last not in (OmegaConf.select(config, section) or ()):
            raise no_such_setting(name[1:], [])
        del OmegaConf.select(config, section)[last]
    elif head in dotted and rest:
        config[head][rest] = value
    else:
        OmegaConf.update(config, name, value)


def merged_values(
    kind: type[CommandSettings], values: Mapping[str, Any], config_dirs: Sequence[str | Path], complete: bool = True
) -> dict[str, Any]:
    """The defaults, then the chosen files, then the single values. Unless `complete`, some may still be `???`."""
    choices, single, folders = [], {}, _folders([*config_dirs, *values.get("config_dirs", ())])
    for name, value in values.items():
        group = name.lstrip("+~").partition("@")[0]
        is_group = group != "method" and any((folder / group).is_dir() for folder in (CONF, *folders))
        if is_group and not isinstance(value, Mapping):
            choices.append(name if value is None else f"{name}={value}")
        else:
            single[name.lstrip("+")] = with_paths_as_text(value, literal)
    chosen = (
        compose_groups(kind.command, choices, folders) if folders else _packaged_groups(kind.command, tuple(choices))
    )
    defaults = {name: value for name, value in kind().to_mapping().items() if name not in kind.parts}
    if "config_dirs" in defaults:
        single["config_dirs"] = literal(folders)
    try:
        merged = OmegaConf.merge(defaults, OmegaConf.to_container(chosen))  # type: ignore[arg-type]
        for name, value in single.items():
            _set(merged, name, value, kind.dotted)
        return OmegaConf.to_container(merged, resolve=True, throw_on_missing=complete)  # type: ignore[return-value]
    except MissingMandatoryValue as error:
        raise MissingSetting(f"Give a value for {error.full_key}, as in {error.full_key}=...") from None
    except OmegaConfBaseException as error:
        raise _first_line(error) from None


def fill(kind: type[Filled], values: Mapping[str, Any]) -> Filled:
    """A dataclass from plain values. OmegaConf refuses those of an unknown name or a wrong type."""
    closed, sections = dict(values), {}
    for item in fields(kind):  # type: ignore[arg-type]
        if item.name not in closed:
            continue
        if (is_dataclass(item.type) or get_origin(item.type) is dict) and not isinstance(closed[item.name], Mapping):
            raise ValueError(f"{item.name} is a section: set its entries, as in {item.name}.NAME=VALUE.")
        if isinstance(item.type, type) and issubclass(item.type, OpenSettings):
            sections[item.name] = item.type.from_mapping(closed.pop(item.name))
        elif get_origin(item.type) is list and not isinstance(closed[item.name], list | tuple):
            closed[item.name] = [closed[item.name]]
    schema = OmegaConf.structured(kind)
    for section in filter(OmegaConf.is_dict, schema.values()):
        OmegaConf.set_readonly(section, False)  # as a frozen dataclass's is, even to a merge
    try:
        filled: Any = OmegaConf.to_object(OmegaConf.merge(schema, literal(closed)))
    except ConfigKeyError as error:
        raise no_such_setting(str(error.full_key), [item.name for item in fields(error.object_type)]) from None  # type: ignore[arg-type]
    except OmegaConfBaseException as error:
        raise _first_line(error) from None
    return replace(filled, **sections)


def configure(kind: type[Command], values: Mapping[str, Any], config_dirs: Sequence[str | Path] = ()) -> Command:
    """A command's settings, from the names and values that its command line takes.

    Args:
        kind: `TrainSettings`, `EvaluateSettings` or `StudySettings`.
        values: Groups, such as `"model": "kernel"`, and single values, such as `"optimizer.lr": 1e-3`.
        config_dirs: Folders of your own YAML files, as with `--config-dir`.

    Example:
        configure(TrainSettings, {"prior": "gp", "prior.features": 5, "out": "runs/a"})
    """
    filled = fill(kind, merged_values(kind, values, config_dirs))
    chosen = [name for name in kind.parts if isinstance(values.get(name), str)]
    return replace(filled, **{name: replace(getattr(filled, name), label=values[name]) for name in chosen})
