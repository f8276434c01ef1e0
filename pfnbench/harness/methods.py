"""From the names in `methods` to methods: YAML files, shipped models, runs and sweeps."""

import difflib
import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pfnbench.baselines import Method
from pfnbench.estimators import PFNClassifier, PFNRegressor
from pfnbench.estimators.base import refusal
from pfnbench.fingerprint import fingerprint
from pfnbench.harness.settings import EvaluateSettings
from pfnbench.models import PFN, load_model
from pfnbench.models.registry import classes_in
from pfnbench.models.storage import FILE_NAME, locate_model, read_record, shipped_models, stages
from pfnbench.settings.base import Part, flatten
from pfnbench.settings.config import CONF, literal, load_yaml
from pfnbench.settings.parts import build
from pfnbench.tasks import Task


@dataclass(frozen=True)
class TrainedModel(Method):
    """Carries the network itself, so that workers need no shared files."""

    network: PFN
    record: dict[str, Any]
    digest: str
    device: str
    multi_output = True

    @classmethod
    def load(cls, name: str | Path, device: str) -> "TrainedModel":
        path = locate_model(name)
        return cls(load_model(path), read_record(path), hashlib.sha256(path.read_bytes()).hexdigest(), device)

    @classmethod
    def stand_in(cls, network: PFN, config: dict[str, Any]) -> "TrainedModel":
        """A run that has yet to train. It can tell which tables it will take."""
        return cls(network, {"config": config, "training": {"weights": 0, "seconds": 0, "cpu_seconds": 0}}, "", "cpu")

    def build(self, task: Task, seed: int, threads: int) -> Any:
        return (PFNClassifier if task.classes else PFNRegressor)(
            self.network, self.device, column_types=task.column_types
        )

    def unsupported(self, task: Task) -> str | None:
        rows = max(len(train) for train, _ in task.folds)
        return refusal(self.network, task.kind, rows, task.x.shape[1], task.classes)

    def identity(self) -> dict[str, Any]:
        made_by = fingerprint([PFNClassifier, PFNRegressor, load_model, *classes_in(self.network)])
        return {"weights": self.digest, "libraries": made_by.libraries, "code": made_by.code}

    def settings(self) -> dict[str, Any]:
        runs = [stage["training"] for stage in stages(self.record)]
        cost = {
            "weights": runs[-1]["weights"],
            "train_s": sum(run["seconds"] for run in runs),
            "train_cpu_s": sum(run["cpu_seconds"] for run in runs),
        }
        settings = flatten(self.record["config"]) | cost
        settings["prior"] = settings.pop("prior._target_").rpartition(".")[2]
        return {name: str(value) if isinstance(value, list) else value for name, value in settings.items()}


def _runs(name: str) -> Iterator[tuple[str, Path]]:
    """A run, or each job of a sweep."""
    path = Path(name).expanduser()
    jobs = sorted((job for job in path.glob("*") if job.name.isdigit() and job.is_dir()), key=lambda job: int(job.name))
    if jobs and not (path / FILE_NAME).exists():
        yield from ((str(Path(name) / job.name), job) for job in jobs)
    else:
        yield str(Path(name)), path


def _from_file(path: Path, label: str, settings: EvaluateSettings) -> Method:
    """The file may refer to `${spaces}` and `${device}`."""
    try:
        own = OmegaConf.merge(load_yaml(path), literal(settings.options.get(label, {})))
        whole: Any = OmegaConf.create({"spaces": settings.spaces, "device": settings.device, "method": own})
        values: Any = OmegaConf.to_container(whole.method, resolve=True, throw_on_missing=True)
        method = build(Part.from_mapping(values), f"options.{label}.")
    except (ValueError, OmegaConfBaseException) as error:
        raise ValueError(f"Method {label}: {error}") from None
    if not isinstance(method, Method):
        raise ValueError(f"Method {label}: {path} must name a subclass of pfnbench.baselines.Method.")
    return method


def _check_device(settings: EvaluateSettings) -> None:
    try:
        kind = "cpu" if settings.device == "auto" else torch.device(settings.device).type
    except RuntimeError:
        raise ValueError(f"device is cpu, cuda, cuda:N or auto; got {settings.device!r}.") from None
    if kind == "cuda" and not settings.scheduler and not torch.cuda.is_available():
        raise ValueError("device asks for CUDA, and PyTorch finds none here.")


def resolve_methods(settings: EvaluateSettings, untrained: Mapping[str, Method] | None = None) -> dict[str, Method]:
    """By label. `untrained` has stand-ins, by folder, for the runs that do not exist yet."""
    _check_device(settings)
    folders = [*map(Path, settings.config_dirs), CONF]
    files = {file.stem: file for folder in reversed(folders) for file in (folder / "method").glob("*.yaml")}
    methods: dict[str, Method] = {}
    for label, name in settings.named_methods.items():
        if untrained and name in untrained:
            methods[label] = untrained[name]
        elif name in files:
            methods[label] = _from_file(files[name], label, settings)
        elif name in shipped_models():
            methods[label] = TrainedModel.load(name, settings.device)
        elif Path(name).expanduser().exists():
            runs = dict(_runs(name))
            for run, path in runs.items():
                renamed = label if len(runs) == 1 else f"{label}/{path.name}"
                methods[run if label == name else renamed] = TrainedModel.load(path, settings.device)
        else:
            known = sorted([*files, *shipped_models()])
            close = "".join(f" Did you mean {match}?" for match in difflib.get_close_matches(name, known, 1))
            raise ValueError(f"Unknown method {name!r}.{close} Give a run's folder or one of: {', '.join(known)}.")
    if not methods:
        raise ValueError("No methods.")
    for setting in ("options", "archived", "rescore"):
        if unused := [label for label in getattr(settings, setting) if label not in methods]:
            raise ValueError(f"{setting} names {unused[0]}, which is not among the methods.")
    if trained := [label for label in settings.options if isinstance(methods[label], TrainedModel)]:
        raise ValueError(f"options names {trained[0]}, a trained model, whose settings were fixed by its training.")
    return methods
