"""Help for the commands that take NAME=VALUE, read from their dataclasses and from conf/ so that it is instant."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, fields
from importlib.resources import files
from pathlib import Path

from pfnbench.harness.settings import EvaluateSettings
from pfnbench.settings.base import CommandSettings, Settings
from pfnbench.studies.settings import StudySettings
from pfnbench.training.settings import TrainSettings


@dataclass(frozen=True)
class Command:
    settings: type[CommandSettings]
    summary: str
    groups: list[str]
    examples: list[str]
    remark: str


CONFIGURED = {
    "train": Command(
        TrainSettings,
        "train a PFN on a prior",
        ["prior", "model", "optimizer", "logger"],
        [
            "prior=gp prior.features=5 model=transformer model.attention=dva trainer.max_steps=2000 out=runs/a",
            "prior=scm model=kernel trainer.max_minutes=20 out=runs/kernel",
            "-m model=transformer,cnn model.attention=va,dva seed=0,1,2 out=runs/sweep",
        ],
        "prior.NAME and model.NAME depend on your choices, and a model may bring its own recipe: see --cfg job",
    ),
    "evaluate": Command(
        EvaluateSettings,
        "score PFNs and baselines on a suite of tables, and write a report",
        ["suite", "method", "logger"],
        [
            "suite=amlb 'methods=[kernel,catboost,xgboost]' 'budgets=[0,30]' folds=3 out=runs/b",
            "suite=file suite.path=houses.csv suite.target=price out=runs/e",
            "suite=gp 'methods=[runs/sweep,exact_gp]' out=runs/ablation",
            "'perturb.outliers=[100]' perturb.outlier_share=0.05 perturb.where=test perturb.seeds=3",
        ],
        "suite.NAME depends on the suite: see --cfg job. perturb.NAME=[levels] takes uninformative, outliers,\n  "
        "drop_rows, drop_features, missing, label_noise and target_outliers",
    ),
    "reproduce": Command(
        StudySettings,
        "run a whole study: its training, evaluations and report",
        ["logger"],
        ["dva scale=small out=runs/g", "my_study.yaml dry_run=true"],
        "the study's name or path may come first, without study=",
    ),
}


def names_in(package: str, folder: str = "") -> list[str]:
    return sorted(path.stem for path in (Path(str(files(package))) / folder).glob("*.yaml"))


def _setting_lines(settings: Settings) -> Iterator[str]:
    for item in fields(settings):
        value = getattr(settings, item.name)
        if isinstance(value, Settings):
            yield from _setting_lines(value)
        elif item.metadata:
            shown = json.dumps(value, separators=(",", ":")).replace('"', "")
            choices = " | ".join(item.metadata["choices"])
            yield f"{f'{settings.prefix}{item.name}={shown}':<32} {item.metadata['meaning']}" + f" ({choices})" * bool(
                choices
            )


def describe(name: str) -> str:
    command = CONFIGURED[name]
    choices = {group: names_in("pfnbench.conf", group) for group in command.groups}
    if name == "reproduce":
        choices = {"study": [*names_in("pfnbench.experiments"), "or your own YAML file"]} | choices
    if name == "evaluate":
        shipped = sorted(path.stem for path in (Path(__file__).parents[1] / "weights").glob("*.safetensors"))
        choices["methods"] = [*shipped, *choices.pop("method"), "or a run's or a sweep's folder"]
    sections = {
        "Examples": [f"pfnbench {name} {example}" for example in command.examples],
        "Choices": [f"{group}: {', '.join(names)}" for group, names in choices.items()],
        "Settings, with their defaults": [*_setting_lines(command.settings()), command.remark],
        "Flags": [
            "--cfg job          print every setting, with your overrides, and stop",
            "-m                 sweep over comma-separated values",
            "--config-dir DIR   add a folder of your own YAML files",
        ],
    }
    blocks = (f"{title}:\n" + "\n".join(f"  {line}" for line in lines) for title, lines in sections.items())
    return "\n\n".join([f"pfnbench {name}: {command.summary}", *blocks])
