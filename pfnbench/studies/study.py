"""A study's work: all of it is declared first, so that it can be checked before any of it runs."""

import json
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
from omegaconf import OmegaConf

from pfnbench.harness.cells import Workers
from pfnbench.harness.evaluate import Evaluation, score
from pfnbench.harness.settings import EvaluateSettings
from pfnbench.harness.store import CELL_KEY, predictions_path
from pfnbench.harness.suites import load_suite
from pfnbench.report.entries import with_entries
from pfnbench.scoring import Predictions
from pfnbench.scoring.parquet import read_predictions
from pfnbench.settings.config import configure, literal
from pfnbench.studies.files import StudyFile
from pfnbench.studies.settings import StudySettings
from pfnbench.tasks import Suite
from pfnbench.training.parallel import train_all
from pfnbench.training.prepare import across_a_sweep
from pfnbench.training.settings import TrainSettings

__all__ = ["Scores", "Study", "labelled"]

# What the study itself decides for its runs and evaluations.
RESERVED = ("out", "logger", "methods", "dry_run", "metrics", "published", "plugins", "config_dirs")
PATHS = ("suite.path", "suite.mirror", "init", "reuse")
Key = TypeVar("Key")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Deferred:
    """A training setting that earlier runs decide. The checks use `stand_in`, and `choose` is called once those end."""

    stand_in: Any
    choose: Callable[[], Any]


@dataclass(eq=False)
class Training:
    """Runs that may train side by side: each one's values, by folder."""

    runs: dict[Path, dict[str, Any]]


@dataclass(eq=False)
class Scores:
    """An evaluation that has been declared, as `Study.evaluate` returns it.

    Example:
        cell = scores.cells.iloc[0]
        errors = scores.predictions(cell).mean - scores.predictions(cell).target
    """

    study: "Study"
    settings: EvaluateSettings
    result: pd.DataFrame = field(default_factory=pd.DataFrame)

    @property
    def cells(self) -> pd.DataFrame:
        """The cells asked for, one a row, with `entry`, `failed` and `seconds`. Runs whatever is still to run."""
        self.study.run()
        return with_entries(self.result)

    def predictions(self, cell: pd.Series) -> Predictions:
        """Those of one row of `cells`."""
        return read_predictions(predictions_path(Path(self.settings.out), cell[[*CELL_KEY, "status"]].to_dict()))


def labelled(runs: Mapping[str, Path]) -> list[Mapping[str, Any]]:
    """The runs that `Study.train` returns, as methods for `Study.evaluate`, each under its key."""
    return [{label: run} for label, run in runs.items()]


def _plain(value: Any) -> Any:
    return OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value


class Study:
    """What a study's own `plan` and `sections` are given.

    Attributes:
        settings: The entries of the study's file, at the chosen scale.
        command: The `StudySettings` of the command.
        out: The study's folder.

    Example:
        runs = study.train({"va": {"model.attention": "va"}})
        scores = study.evaluate("gp", [*labelled(runs), "exact_gp"], {"suite": "gp"})
    """

    def __init__(self, file: StudyFile, command: StudySettings) -> None:
        self.file, self.command, self.out = file, command, command.folder
        self.settings: Any = file.entries
        self.plugins = [*file.design.plugins, *command.plugins]
        self.config_dirs = [*command.config_dirs, *map(file.beside, file.design.config_dirs)]
        self.steps: list[Training | Scores] = []
        self.uses_data, self._finished = False, 0
        self._suites: dict[str, Suite] = {}
        self.workers = Workers()

    def parts(self, *known: str) -> list[str]:
        """The file's `parts`, each of which must be one of `known`."""
        listed = _plain(self.settings.parts)
        chosen = listed if isinstance(listed, list) else [listed]
        if unknown := [part for part in chosen if part not in known]:
            raise ValueError(f"The study has no part {unknown[0]!r}; choose from {', '.join(known)}.")
        return chosen

    def _values(self, parts: Sequence[Mapping[str, Any]], command: Mapping[str, Any]) -> dict[str, Any]:
        values = {name: _plain(value) for part in parts for name, value in part.items()}
        values |= {name: self.file.beside(values[name]) for name in PATHS if isinstance(values.get(name), str)}
        values |= command
        if taken := [name for name in values if name.lstrip("+").partition(".")[0] in RESERVED]:
            raise ValueError(f"{taken[0]} is set for the whole study, not for one of its runs or evaluations.")
        return values

    def _configure(self, kind: Any, values: Mapping[str, Any], out: Path) -> Any:
        settings = configure(kind, literal(values), self.config_dirs)
        shared = {"out": str(out), "plugins": self.plugins, "logger": self.command.logger}
        return replace(settings, seed=settings.seed + self.command.seed, **shared)

    def training_settings(self, runs: Mapping[Path, Mapping[str, Any]], decided: bool = False) -> list[TrainSettings]:
        """For the values of each folder's run. Unless `decided`, a deferred value is its stand-in."""

        def known(value: Any) -> Any:
            return (value.choose() if decided else value.stand_in) if isinstance(value, Deferred) else value

        listed = [({name: known(value) for name, value in values.items()}, out) for out, values in runs.items()]
        return across_a_sweep([self._configure(TrainSettings, *run) for run in listed])

    def training_values(self, own: Mapping[str, Any]) -> dict[str, Any]:
        """A run's own values, over the file's `training`, and under the command's `train`."""
        return self._values([{"trainer.threads": 1}, self.file.design.training, own], self.command.train)

    def train(self, runs: Mapping[Key, Mapping[str, Any]], name: Callable[[Key], str] = str) -> dict[Key, Path]:
        """Declares a run for each key's values. Returns their folders, which `name` names."""
        folders = {key: self.out / "training" / name(key).replace(" ", "_") for key in runs}
        self.steps.append(Training({folders[key]: self.training_values(own) for key, own in runs.items()}))
        return folders

    def evaluate(
        self, name: str, methods: Sequence[str | Mapping[str, Any]], *values: Mapping[str, Any], label: str = ""
    ) -> Scores:
        """Declares an evaluation, in the folder `name`. Later `values` win.

        A method {label: run} gets that label, and the suite gets `label`, if one is given.
        """
        merged = self._values([self.file.design.evaluation, *values], self.command.evaluate)
        if merged.get("suite") == "folder" and not merged.get("suite.path"):
            merged["suite.path"] = self._data()
        settings = self._configure(EvaluateSettings, merged, self.out / "evaluations" / name)
        own = dict(settings.suite.settings)
        if self.command.data and own.get("pinned") and own.get("mirror", "") is None:
            own["mirror"] = self._data()
        listed = [one if isinstance(one, str) else {key: str(run) for key, run in one.items()} for one in methods]
        suite = replace(settings.suite, settings=own, label=label or settings.suite.label)
        settings = replace(settings, methods=listed, suite=suite)
        # Values for all evaluations may name methods that only some of them have.
        elsewhere = self.named_for_all() - settings.named_methods.keys()
        options = {method: own for method, own in settings.options.items() if method not in elsewhere}
        lists = {
            key: [one for one in getattr(settings, key) if one not in elsewhere] for key in ("archived", "rescore")
        }
        scores = Scores(self, replace(settings, options=options, **lists))
        self.steps.append(scores)
        return scores

    def _data(self) -> str:
        if not self.command.data:
            raise ValueError(f"The study {self.command.study} runs on a folder of tables. Give it with data=FOLDER.")
        self.uses_data = True
        return self.command.data

    def named_for_all(self) -> set[str]:
        """The methods that the settings shared by all evaluations mention."""
        shared = self.file.design.evaluation | self.command.evaluate
        about_methods = ("options", "archived", "rescore")
        values = {name: value for name, value in shared.items() if name.lstrip("+").startswith(about_methods)}
        settings = configure(EvaluateSettings, literal(values))
        return {*settings.options, *settings.archived, *settings.rescore}

    def suite(self, settings: EvaluateSettings) -> Suite:
        """Loaded once for all the evaluations that share it."""
        key = json.dumps([settings.suite.to_mapping(), settings.seed, settings.splits], default=str)
        if key not in self._suites:
            self._suites[key] = load_suite(settings)
        return self._suites[key]

    def run(self) -> None:
        """Runs the steps that were declared since the last call, in order."""
        for step in self.steps[self._finished :]:
            if isinstance(step, Training):
                if any(evaluated.settings.device != "cpu" for evaluated in self.steps if isinstance(evaluated, Scores)):
                    self.workers.stop()  # they would hold on to the GPU's memory
                train_all(self.training_settings(step.runs, decided=True), self.out.name, self.command.workers)
            else:
                log.info("Evaluating %s", Path(step.settings.out).name)
                step.result = score(Evaluation.plan(step.settings, load=self.suite), self.workers)
            self._finished += 1
