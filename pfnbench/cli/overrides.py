"""Hands `train`, `evaluate` and `reproduce` to Hydra, keeping its errors short and its files inside `out`."""

import hashlib
import itertools
import os
import re
import sys
from pathlib import Path
from typing import Any
from unittest.mock import patch

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from pfnbench.cli.errors import short_errors
from pfnbench.runs.config import CONF, compose_config, plain
from pfnbench.runs.tracking import LoggerSettings

# Values that are paths or column names, which Hydra's grammar would reject or reinterpret.
VERBATIM = ("out", "data", "scheduler", "suite.path", "suite.target", "suite.mirror", "suite.cache", "suite.decimal")
FLAGS_WITH_VALUE = ("--config-dir", "-cd", "--cfg", "-c", "--package", "-p")


def _quoted(text: str) -> str:
    if text == "null" or text[:1] in ("'", '"'):
        return text
    return QuotedString(text.replace("${", r"\${"), Quote.single).with_quotes()


def _protect(override: str) -> str:
    name, _, value = override.partition("=")
    if name in VERBATIM:
        return f"{name}={_quoted(os.path.expanduser(value) if name == 'out' else value)}"  # noqa: PTH111
    if name == "methods" and value.startswith("[") and not set("{'\"") & set(value):
        return f"{name}=[{','.join(_quoted(item.strip()) for item in value[1:-1].split(',') if item)}]"
    return override


def _arrange(command: str, arguments: list[str]) -> tuple[list[str], list[str]]:
    """Flags and overrides apart, since Hydra rejects a flag between overrides."""
    flags: list[str] = []
    overrides: list[str] = []
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        if argument.startswith("-") or previous in FLAGS_WITH_VALUE:
            flags.append(argument)
        elif command == "reproduce" and not overrides and "=" not in argument:
            overrides.append(f"study={argument}")
        else:
            overrides.append(_protect(argument))
    if command != "reproduce" and not any(override.startswith("out=") for override in overrides):
        decisive = sorted(item for item in overrides if not item.startswith(("dry_run=", "retry_failed=", "workers=")))
        overrides.append(f"out=runs/{command}-{hashlib.sha256(repr(decisive).encode()).hexdigest()[:6]}")
    return flags, overrides


def _check_sweep(overrides: list[str], folders: list[str]) -> None:
    """Builds every job of a training sweep first, so that a mistake in the last does not wait for the others."""
    from hydra._internal.core_plugins.basic_sweeper import BasicSweeper

    from pfnbench.training.run import prepare

    parsed = OverridesParser.create().parse_overrides([item for item in overrides if not item.startswith("hydra")])
    search_path = f"hydra.searchpath=[{','.join(_quoted(f'file://{folder}') for folder in folders)}]"
    for job in BasicSweeper.split_arguments(parsed, None)[0]:
        prepare(compose_config("train", [*job, search_path]))


def _job(command: str, settings: DictConfig, folders: list[str]) -> None:
    runtime, config = HydraConfig.get(), plain(settings)
    LoggerSettings(**config["logger"])
    swept = runtime.mode == RunMode.MULTIRUN
    out = Path(config["out"]) / str(runtime.job.num) if swept else Path(config["out"])
    if command == "train":
        from pfnbench.training.run import train

        # DDP starts its other ranks by running argv again: make that this one job, and no sweep.
        own = [item for item in runtime.overrides.task if not item.startswith("out=")]
        search = [part for folder in folders for part in ("--config-dir", folder)]
        with patch.object(sys, "argv", [sys.argv[0], command, *search, *own, f"out={_quoted(str(out))}"]):
            train(config, out, Path(config["out"]).name)
    elif command == "evaluate":
        from pfnbench.harness.evaluate import evaluate
        from pfnbench.report import report

        evaluate(config, out, [*map(Path, folders), CONF])
        if not config["dry_run"]:
            report([out], out, config["logger"], published=config["published"])
    else:
        from pfnbench.studies import reproduce

        reproduce(config, out)


def _shorten(error: Exception) -> str:
    text = str(error).partition("Config search path")[0].partition("See https://hydra.cc")[0]
    if unknown := re.match(r"Could not override '([^']*)'", text):
        return f"There is no setting {unknown[1]!r}. `--cfg job` lists the settings; a leading + adds a new one."
    if type(error).__name__ == "OverrideParseException":
        return f"Could not read the override {getattr(error, 'override', '')!r}; write NAME=VALUE. {text.strip()}"
    return " ".join(text.split())


def run_with_hydra(command: str, arguments: list[str]) -> None:
    flags, overrides = _arrange(command, arguments)
    folders = [
        str(Path(value).resolve()) for flag, value in itertools.pairwise(flags) if flag in ("--config-dir", "-cd")
    ]
    folders += [str(Path(flag.partition("=")[2]).resolve()) for flag in flags if flag.startswith("--config-dir=")]
    if absent := [folder for folder in folders if not Path(folder).is_dir()]:
        raise FileNotFoundError(f"No such config folder: {absent[0]}")

    def job(settings: DictConfig) -> None:
        # Before Hydra sees the error, and adds lines of its own.
        with short_errors():
            _job(command, settings, folders)

    entry: Any = hydra.main(str(CONF), command, version_base="1.3")(job)
    try:
        OverridesParser.create().parse_overrides(overrides)
        if command == "train" and {"-m", "--multirun"} & set(flags):
            _check_sweep(overrides, folders)
        with patch.object(sys, "argv", [sys.argv[0], *flags, *overrides]), patch.dict(os.environ, HYDRA_FULL_ERROR="1"):
            entry()
    except (HydraException, OmegaConfBaseException) as error:
        raise ValueError(_shorten(error)) from None
