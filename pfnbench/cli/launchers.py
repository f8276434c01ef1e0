"""Where a sweep's jobs run: here in turn, or through submitit, with the settings of Hydra's launcher for it."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from pfnbench.settings.config import compose_groups, literal

Launch = Callable[[Callable[[Any], Any], list[Any]], None]
CLUSTERS = {"LocalLauncher": "local", "SlurmLauncher": "slurm"}


def _in_turn(function: Callable[[Any], Any], jobs: list[Any]) -> None:
    for job in jobs:
        function(job)


@dataclass(frozen=True)
class _Submitted:
    """Every command carries on from its folder, so a job that is pre-empted or runs out of time is resubmitted."""

    function: Callable[[Any], Any]
    path: list[str]

    def __call__(self, job: Any) -> None:
        sys.path += [folder for folder in self.path if folder not in sys.path]
        self.function(job)

    def checkpoint(self, job: Any) -> Any:
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, job)


def _submit(cluster: str, settings: dict[str, Any], function: Callable[[Any], Any], jobs: list[Any]) -> None:
    from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf
    from submitit import AutoExecutor

    # submitit takes what only one kind of cluster has under that cluster's name.
    common = {item.name for item in fields(BaseQueueConf)}
    named = {name if name in common else f"{cluster}_{name}": value for name, value in settings.items()}
    at_start = {name: named.pop(name) for name in [f"{cluster}_max_num_timeout"] if name in named}
    executor = AutoExecutor(named.pop("submitit_folder"), cluster, **at_start)
    executor.update_parameters(**named)
    submitted = executor.map_array(_Submitted(function, list(sys.path)), jobs)
    failed = [(job, sent) for job, sent in zip(jobs, submitted, strict=True) if sent.exception()]
    if failed:
        job, sent = failed[0]
        raise ChildProcessError(
            f"{len(failed)} of {len(jobs)} jobs failed. The log of {job.out} is {sent.paths.stderr}."
        )


def launcher(overrides: Sequence[str], out: Path, config_dirs: Sequence[str]) -> Launch:
    """`overrides` are `hydra/launcher=NAME` and `hydra.launcher.SETTING=VALUE`."""
    if others := [
        item for item in overrides if not item.lstrip("+").startswith(("hydra/launcher=", "hydra.launcher."))
    ]:
        raise ValueError(
            f"There is no setting {others[0].partition('=')[0]!r}. Of Hydra's own, only the launcher's apply."
        )
    if not overrides:
        return _in_turn
    hydra = compose_groups(None, overrides, [Path(folder).resolve() for folder in config_dirs]).hydra
    hydra.sweep.dir, hydra.job.name = literal(out), "pfnbench"
    settings: Any = OmegaConf.to_container(hydra.launcher, resolve=True)
    kind = settings.pop("_target_").rpartition(".")[2]
    if kind == "BasicLauncher":
        return _in_turn
    if kind not in CLUSTERS:
        raise ValueError("hydra/launcher is basic, submitit_local or submitit_slurm.")
    return partial(_submit, CLUSTERS[kind], settings)
