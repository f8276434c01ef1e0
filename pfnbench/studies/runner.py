"""Runs an experiment file. Every training run and every cell is kept, so the same command carries on."""

import importlib
import json
import logging
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
from omegaconf import DictConfig, OmegaConf

from pfnbench.harness.evaluate import evaluate
from pfnbench.harness.plan import cell_id
from pfnbench.harness.store import read_scores
from pfnbench.report.build import METHOD, circumstances
from pfnbench.report.document import Section, write_document
from pfnbench.report.statistics import with_entries
from pfnbench.runs.config import check_counts, compose_config
from pfnbench.runs.folder import exclusive, flatten, write_json
from pfnbench.runs.provenance import provenance
from pfnbench.training.parallel import train_all

EXPERIMENTS = Path(str(files("pfnbench.experiments")))
SCALES = ("smoke", "small", "paper")
Key = TypeVar("Key")
log = logging.getLogger(__name__)


def overrides(settings: Mapping[str, Any]) -> list[str]:
    """A mapping, such as {"prior.features": 5}, as Hydra overrides."""
    plain: Any = OmegaConf.to_container(settings, resolve=True) if isinstance(settings, DictConfig) else settings
    return [f"{name}={value if isinstance(value, str) else json.dumps(value)}" for name, value in plain.items()]


@dataclass(frozen=True)
class Study:
    """`settings` is the experiment file at one scale; `config` is the command's."""

    settings: Any
    config: dict[str, Any]
    out: Path

    def train_all(self, runs: Mapping[Key, Mapping[str, Any]], name: Callable[[Key], str] = str) -> dict[Key, Path]:
        """Each key's settings, over the study's `training`. Returns the runs' folders, which `name` names."""
        folders, configs = {}, {}
        for key, settings in runs.items():
            merged = OmegaConf.create({**self.settings.get("training", {}), **settings})
            listed = ["trainer.threads=1", *overrides(merged), *self.config["train"]]
            place = name(key).replace(" ", "_")
            folders[key] = self.out / "training" / place
            configs[folders[key]] = compose_config("train", listed) | {"logger": self.config["logger"], "out": place}
        train_all(configs, self.out.name, self.config["workers"])
        return folders

    def train(self, name: str, settings: Mapping[str, Any]) -> Path:
        return self.train_all({name: settings})[name]

    def evaluate(
        self,
        name: str,
        methods: Sequence[str | Mapping[str, Any]],
        *settings: Mapping[str, Any],
        reuse: Path | None = None,
    ) -> pd.DataFrame:
        """The cells asked for. A method {label: run} gets that label; `reuse` is another evaluation's folder."""
        merged = {key: value for part in settings for key, value in part.items()}
        config = compose_config(
            "evaluate",
            [
                f"seed={self.config['seed']}",
                *overrides(OmegaConf.create(merged)),
                *self._data(merged),
                *self.config["evaluate"],
            ],
        )
        config["methods"] = [
            method if isinstance(method, str) else {label: str(run) for label, run in method.items()}
            for method in methods
        ]
        config["out"], folder = name, self.out / "evaluations" / name
        log.info("Evaluating %s", name)
        asked = evaluate(config, folder, reuse=reuse)
        scores = read_scores([folder])
        return with_entries(scores[[cell_id(row) in asked for row in scores.to_dict("records")]].reset_index(drop=True))

    def _data(self, settings: Mapping[str, Any]) -> list[str]:
        key = {"folder": "suite.path", "tabpfn_paper": "suite.mirror"}.get(settings.get("suite", ""))
        return [f"{key}={json.dumps(self.config['data'], ensure_ascii=False)}"] if key and self.config["data"] else []


def labelled(runs: Mapping[str, Path]) -> list[Mapping[str, Any]]:
    return [{label: run} for label, run in runs.items()]


def load_settings(name: str, scale: str, changes: Mapping[str, Any]) -> tuple[str, Any]:
    """The study's question, and its `small` settings with the scale's and the user's changes on top."""
    known = sorted(path.stem for path in EXPERIMENTS.glob("*.yaml"))
    if name not in known:
        raise ValueError(f"Unknown study {name!r}; choose from {', '.join(known)}.")
    if scale not in SCALES:
        raise ValueError(f"Unknown scale {scale!r}; choose from {', '.join(SCALES)}.")
    experiment: Any = OmegaConf.load(EXPERIMENTS / f"{name}.yaml")
    if unknown := set(changes) - set(experiment.small):
        raise ValueError(f"The study has no setting {unknown.pop()!r}. It has {', '.join(experiment.small)}.")
    return experiment.question, OmegaConf.merge(experiment.small, experiment[scale], changes)


def reproduce(config: dict[str, Any], out: Path) -> None:
    name, scale = config["study"], config["scale"]
    check_counts(config, {"workers": 1})
    question, settings = load_settings(name, scale, config["set"])
    if settings.get("tables", {}).get("suite") == "folder" and not config["data"]:
        raise ValueError(f"The {name} study runs on a folder of tables. Give it with data=FOLDER.")
    if config["data"] and not (Path(config["data"]).expanduser() / "manifest.csv").is_file():
        raise FileNotFoundError(f"No manifest.csv in {config['data']}.")
    with exclusive(out):
        sections = importlib.import_module(f"pfnbench.studies.{name}").run(Study(settings, config, out))
        chosen = {key: config[key] for key in ("data", "train", "evaluate", "seed") if config[key]}
        chosen |= {f"+set.{key}": value for key, value in flatten(config["set"]).items()}
        command = shlex.join(["pfnbench", "reproduce", name, f"scale={scale}", *overrides(chosen)])
        write_json(
            out / "study.json", {"command": command, "settings": OmegaConf.to_container(settings)} | provenance()
        )
        notes = circumstances(sorted((out / "evaluations").glob("*")))
        about = Section("About", [question, f"Made by: {command}", *notes, *([METHOD] if notes else [])])
        write_document(f"pfnbench study: {name}, scale {scale}", [about, *sections], out, config["logger"], out.name)
