"""From the names in `methods` to methods: YAML files, shipped models, runs and sweeps."""

import difflib
import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from pfnbench.baselines import Method
from pfnbench.estimators import PFNClassifier, PFNRegressor
from pfnbench.estimators.base import refusal
from pfnbench.models import PFN, load_model
from pfnbench.models.storage import FILE_NAME, locate_model, read_record, shipped_models, stages
from pfnbench.runs.config import build
from pfnbench.runs.folder import flatten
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

    def build(self, task: Task, seed: int, threads: int) -> Any:
        return (PFNClassifier if task.classes else PFNRegressor)(self.network, self.device)

    def unsupported(self, task: Task) -> str | None:
        rows = max(len(train) for train, _ in task.folds)
        return refusal(self.network, task.kind, rows, task.x.shape[1], task.classes)

    def identity(self) -> Any:
        return self.digest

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


def resolve_methods(config: dict[str, Any], folders: Sequence[Path]) -> dict[str, Method]:
    """`folders` are config folders, searched in order for method/NAME.yaml. An entry {label: name} renames."""
    files = {file.stem: file for folder in reversed(folders) for file in (folder / "method").glob("*.yaml")}
    entries = config["methods"] if isinstance(config["methods"], list) else [config["methods"]]
    methods: dict[str, Method] = {}
    for entry in entries:
        ((label, name),) = entry.items() if isinstance(entry, dict) else [(None, str(entry))]
        if name in files:
            merged: Any = OmegaConf.merge(OmegaConf.load(files[name]), config["options"].get(label or name, {}))
            try:
                methods[label or name] = build(OmegaConf.create({"spaces": config["spaces"], "method": merged}).method)
            except ValueError as error:
                raise ValueError(f"Method {name}: {error}") from None
        elif name in shipped_models():
            methods[label or name] = TrainedModel.load(name, config["device"])
        elif Path(name).expanduser().exists():
            runs = dict(_runs(name))
            for run, path in runs.items():
                renamed = label if len(runs) == 1 else label and f"{label}/{path.name}"
                methods[renamed or run] = TrainedModel.load(path, config["device"])
        else:
            known = sorted([*files, *shipped_models()])
            close = "".join(f" Did you mean {match}?" for match in difflib.get_close_matches(name, known, 1))
            raise ValueError(f"Unknown method {name!r}.{close} Give a run's folder or one of: {', '.join(known)}.")
    if not methods or (unused := set(config["options"]) - set(methods)):
        raise ValueError(f"options names {unused.pop()}, which is not among the methods." if methods else "No methods.")
    return methods
