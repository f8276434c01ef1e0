"""`train`, `evaluate` and `reproduce`: one job or a sweep of them, here or through a launcher."""

import argparse
import hashlib
import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from pfnbench.cli.help import CONFIGURED
from pfnbench.cli.launchers import launcher
from pfnbench.cli.overrides import jobs_of
from pfnbench.settings.config import MissingSetting, configure, merged_values

# Settings that change nothing in the results, and so do not choose the default folder.
INCIDENTAL = ("dry_run=", "retry_failed=", "workers=", "rescore=", "archived=")
log = logging.getLogger(__name__)


def _options(name: str, arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(f"pfnbench {name}", add_help=False, allow_abbrev=False)
    parser.add_argument("overrides", nargs="*", metavar="NAME=VALUE")
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("-cd", "--config-dir", action="append", default=[], metavar="DIR")
    parser.add_argument("-c", "--cfg", choices=["job"])
    options = parser.parse_intermixed_args(arguments)
    overrides = options.overrides
    if name == "reproduce" and overrides and ("=" not in overrides[0] or Path(overrides[0]).is_file()):
        overrides[0] = f"study={overrides[0]}"
    if name != "reproduce" and not any(override.startswith("out=") for override in overrides):
        decisive = sorted(override for override in overrides if not override.startswith(INCIDENTAL))
        overrides.append(f"out=runs/{name}-{hashlib.sha256(repr(decisive).encode()).hexdigest()[:6]}")
    return options


def _show(kind: Any, values: dict[str, Any], config_dirs: list[str]) -> None:
    try:
        shown = configure(kind, values, config_dirs).to_mapping()
    except MissingSetting:
        shown = merged_values(kind, values, config_dirs, complete=False)
    print(OmegaConf.to_yaml(shown), end="")


def _checked_sweep(name: str, jobs: list[Any]) -> list[Any]:
    """Checks every job first, so that a mistake in the last does not wait for the others."""
    if name == "evaluate":
        from pfnbench.harness.evaluate import Evaluation, Work

        for job in jobs:
            Work.of(Evaluation.plan(job))
    if name != "train":
        return jobs
    from pfnbench.training.prepare import across_a_sweep, prepare
    from pfnbench.training.record import check_folder

    distinct: list[Any] = []
    for given, job in zip(jobs, across_a_sweep(jobs), strict=True):
        twin = next((other for other in distinct if job != given and replace(job, out=other.out) == other), None)
        if twin:
            log.info("%s would repeat %s, whose parts do not take the setting that differs.", job.out, twin.out)
        else:
            check_folder(prepare(job))
            distinct.append(job)
    return distinct


def _function(name: str, out: Path) -> Callable[[Any], Any]:
    """Imports only what the command needs."""
    if name == "train":
        from pfnbench.training.run import train

        return partial(train, group=out.name)
    if name == "evaluate":
        from pfnbench.studies.evaluation import evaluate

        return evaluate
    from pfnbench.studies.runner import reproduce

    return reproduce


def run_command(name: str, arguments: list[str]) -> None:
    options, kind = _options(name, arguments), CONFIGURED[name].settings
    for_hydra = [override for override in options.overrides if override.lstrip("+").startswith(("hydra/", "hydra."))]
    listed = jobs_of([override for override in options.overrides if override not in for_hydra], options.multirun)
    if for_hydra and not options.multirun:
        raise ValueError(f"{for_hydra[0]} is a setting of a sweep's launcher. Add -m.")
    if options.cfg:
        _show(kind, listed[0], options.config_dir)
        return
    jobs: list[Any] = [configure(kind, values, options.config_dir) for values in listed]
    out = jobs[0].folder if name == "reproduce" else Path(jobs[0].out)
    if not options.multirun:
        _function(name, out)(jobs[0])
        return
    launch = launcher(for_hydra, out, options.config_dir)
    numbered = [replace(job, out=str(out / str(number))) for number, job in enumerate(jobs)]
    launch(_function(name, out), _checked_sweep(name, numbered))
