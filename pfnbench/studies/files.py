"""Reads a study's YAML file, packaged or the user's, at one scale."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from importlib.resources import files
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pfnbench.settings.config import fill, literal, load_yaml
from pfnbench.studies.settings import SCALES, StudySettings

EXPERIMENTS = Path(str(files("pfnbench.experiments")))


@dataclass(frozen=True)
class Design:
    """The entries of a study's file, as docs/studies.md describes them."""

    question: str = ""
    plugins: list[str] = field(default_factory=list)
    config_dirs: list[str] = field(default_factory=list)
    code: str | None = None
    training: dict[str, Any] = field(default_factory=dict)
    sweep: list[Any] = field(default_factory=list)
    methods: list[Any] = field(default_factory=list)
    suites: dict[str, Any] = field(default_factory=dict)
    evaluation: dict[str, Any] = field(default_factory=dict)
    group_by: list[str] = field(default_factory=list)
    reference: str | None = None
    metrics: list[str] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)
    pool: list[str] = field(default_factory=list)
    blends: list[str] = field(default_factory=list)
    published: bool = False


@dataclass(frozen=True)
class StudyFile:
    """`entries` is the whole file, with those that only its `code` knows."""

    path: Path
    design: Design
    entries: DictConfig

    def beside(self, name: str) -> str:
        """A path in the file is looked for beside the file first, and then in the current folder."""
        there = self.path.parent / Path(name).expanduser()
        return str(there) if there.exists() else name


def overlay(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`changes` on top of `base`. A dotted name reaches in: `tables.suite.only` is `suite.only` in `tables`."""
    merged = dict(base)
    for name, value in changes.items():
        head, _, rest = str(name).partition(".")
        if name not in merged and rest and isinstance(merged.get(head), Mapping):
            merged[head] = overlay(merged[head], {rest: value})
        elif isinstance(merged.get(name), Mapping) and isinstance(value, Mapping):
            merged[name] = overlay(merged[name], value)
        else:
            merged[name] = value
    return merged


def locate_study(name: str) -> Path:
    packaged = {path.stem: path for path in sorted(EXPERIMENTS.glob("*.yaml"))}
    path = packaged.get(name, Path(name).expanduser())
    if not path.is_file():
        raise ValueError(f"Unknown study {name!r}. Give the path of a YAML file, or one of: {', '.join(packaged)}.")
    return path


def read_study(settings: StudySettings) -> StudyFile:
    """The file's top level, then its `small` section, then the scale's, then the user's `set`."""
    path = locate_study(settings.study)
    entries = load_yaml(path)
    scales = {scale: entries.pop(scale) or {} for scale in SCALES if scale in entries}
    if settings.scale not in (*scales, "small"):
        raise ValueError(f"{path} has no section for scale={settings.scale}.")
    if not all(isinstance(section, Mapping) for section in scales.values()):
        raise ValueError(f"{path}: the sections {', '.join(scales)} must hold lines of the form `name: value`.")
    own = [item.name for item in fields(Design)]
    entries = overlay(entries, scales.get("small", {}))
    known = list(entries) if "code" in entries else own
    if unknown := [name for name in settings.set if name.partition(".")[0] not in known]:
        raise ValueError(f"The study has no setting {unknown[0]!r}. It has {', '.join(known)}.")
    empty: dict[str, Any] = {name: {} for name in ("training", "suites", "evaluation", "labels") if name in known}
    entries = overlay(overlay(empty | entries, scales.get(settings.scale, {})), literal(settings.set))
    try:
        whole = OmegaConf.create(entries)
        resolved: Any = OmegaConf.to_container(whole, resolve=True, throw_on_missing=True)
        design = fill(Design, {name: value for name, value in resolved.items() if name in own or "code" not in entries})
    except (ValueError, OmegaConfBaseException) as error:
        raise ValueError(f"{path}: {str(error).splitlines()[0]}") from None
    return StudyFile(path, design, whole)
