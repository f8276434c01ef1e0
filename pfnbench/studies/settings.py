"""The settings of `reproduce`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from pfnbench.settings.base import CommandSettings, LoggerSettings, setting

SCALES = ("smoke", "small", "paper")


@dataclass(frozen=True)
class StudySettings(CommandSettings):
    """What `reproduce` takes. The keys of `set`, `train` and `evaluate` are dotted names.

    Example:
        StudySettings("my_study.yaml", train={"trainer.threads": 8}, dry_run=True)
    """

    command: ClassVar[str] = "reproduce"
    dotted: ClassVar[tuple[str, ...]] = ("set", "train", "evaluate")
    study: str = setting("", "a packaged study's name, or the path of your own YAML file")
    scale: str = setting("small", "the section of the study's file that applies", choices=SCALES)
    out: str | None = setting(None, "the folder; by default, runs/STUDY-SCALE")
    data: str | None = setting(None, "a folder of tables, used instead of OpenML")
    set: dict[str, Any] = setting({}, "set.NAME=value changes a setting of the study's file")
    train: dict[str, Any] = setting({}, "for every training run, as in train.trainer.threads=8")
    evaluate: dict[str, Any] = setting({}, "for every evaluation, as in evaluate.scheduler=tcp://host:8786")
    seed: int = setting(0, "added to the seed of every run and evaluation", least=0)
    workers: int | None = setting(None, "training runs at once; by default, as many as the cores allow", least=1)
    dry_run: bool = setting(False, "check everything, say what would run, and stop")
    plugins: list[str] = setting([], "your modules that register parts")
    config_dirs: list[str] = setting([], "folders of your own YAML files, as with --config-dir")
    logger: LoggerSettings = field(default_factory=LoggerSettings)

    @property
    def folder(self) -> Path:
        return Path(self.out or f"runs/{Path(self.study).stem}-{self.scale}")
