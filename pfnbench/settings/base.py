"""What the settings of every command are made of. Nothing heavy is imported here, so that help is instant."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Self, TypeVar

Value = TypeVar("Value")
Function = TypeVar("Function", bound=Callable[..., Any])


def with_paths_as_text(value: Any, convert: Callable[[Any], str] = os.fspath) -> Any:
    if isinstance(value, Mapping):
        return {name: with_paths_as_text(item, convert) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [with_paths_as_text(item, convert) for item in value]
    return convert(value) if isinstance(value, os.PathLike) else value


def flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under dotted names."""
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        flat |= flatten(value, f"{prefix}{name}.") if isinstance(value, Mapping) else {f"{prefix}{name}": value}
    return flat


def differences(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    old, new = flatten(stored), flatten(wanted)
    return [f"{name} was {old.get(name)}, now {new.get(name)}" for name in old | new if old.get(name) != new.get(name)]


def passes_on(*kinds: type) -> Callable[[Function], Function]:
    """For a function whose `**settings` go to these dataclasses: its signature then names their fields.

    A part's settings are checked against its signature. `settings_for` picks out one dataclass's share.
    """

    def extend(function: Function) -> Function:
        own = [item for item in inspect.signature(function).parameters.values() if item.kind is not item.VAR_KEYWORD]
        passed = [item for kind in kinds for item in inspect.signature(kind).parameters.values()]
        function.__signature__ = inspect.Signature([*own, *(item.replace(kind=item.KEYWORD_ONLY) for item in passed)])  # type: ignore[attr-defined]
        return function

    return extend


def settings_for(kind: type[Value], settings: Mapping[str, Any]) -> Value:
    return kind(**{item.name: settings[item.name] for item in fields(kind) if item.name in settings})  # type: ignore[arg-type]


def setting(default: Value, meaning: str, *, least: float | None = None, choices: Sequence[str] = ()) -> Value:
    """A dataclass field with its line of help, and its smallest value or its choices. None is always allowed."""
    metadata = {"meaning": meaning, "least": least, "choices": choices}
    return field(default_factory=lambda: deepcopy(default), metadata=metadata)


@dataclass(frozen=True)
class Settings:
    """Checks each `setting` against its bound or its choices. `prefix` is the section's name on the command line."""

    prefix: ClassVar[str] = ""

    def __post_init__(self) -> None:
        for item in fields(self):
            name, value = self.prefix + item.name, with_paths_as_text(getattr(self, item.name))
            object.__setattr__(self, item.name, value)  # settings are stored as JSON
            least, choices = item.metadata.get("least"), item.metadata.get("choices")
            if value is None:
                continue
            if choices and value not in choices:
                raise ValueError(f"Unknown {name} {value!r}; choose {', '.join(choices[:-1])} or {choices[-1]}.")
            if least is not None and not (isinstance(value, int | float) and value >= least):
                raise ValueError(f"{name} must be a number, at least {least}; got {value!r}.")

    def to_mapping(self) -> dict[str, Any]:
        """Plain values, laid out as on the command line."""
        values = {item.name: getattr(self, item.name) for item in fields(self)}
        return {name: value.to_mapping() if isinstance(value, Settings) else value for name, value in values.items()}


@dataclass(frozen=True)
class CommandSettings(Settings):
    """All the settings of one command. conf/COMMAND.yaml names the default file of each of its `parts`.

    The mappings named in `dotted` keep their keys whole, dots and all.
    """

    command: ClassVar[str]
    parts: ClassVar[tuple[str, ...]] = ()
    dotted: ClassVar[tuple[str, ...]] = ()


@dataclass(frozen=True)
class OpenSettings(Settings):
    """A section whose keys depend on the parts that it names, and are checked when those are built."""

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> Self:
        raise NotImplementedError


@dataclass(frozen=True)
class Part(OpenSettings):
    """A prior, suite or method: the import path of its class or function, and the arguments to give it.

    `label` is its name in reports; `configure` takes that of its YAML file.

    Example:
        Part("pfnbench.priors.gp.GPPrior", {"features": 5})
    """

    key: ClassVar[str] = "_target_"
    name: str
    settings: dict[str, Any] = field(default_factory=dict)
    label: str = field(default="", compare=False)

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> Self:
        if cls.key not in values:
            raise ValueError(f"A part's YAML file needs the entry {cls.key}; this one has {', '.join(values)}.")
        return cls(values[cls.key], {name: value for name, value in values.items() if name != cls.key})

    def to_mapping(self) -> dict[str, Any]:
        return {self.key: self.name, **self.settings}


@dataclass(frozen=True)
class Architecture(Part):
    """A model: its registered name, and its arguments.

    Example:
        Architecture("row", {"attention": "va", "width": 32})
    """

    key: ClassVar[str] = "architecture"


@dataclass(frozen=True)
class LoggerSettings(Settings):
    """Where curves and scores go, beside the files in `out`. An unset value comes from W&B's own variable.

    Example:
        LoggerSettings("wandb", mode="online", project="ablations")
    """

    prefix: ClassVar[str] = "logger."
    name: str = setting("wandb", "csv does without W&B", choices=("wandb", "csv"))
    mode: str | None = setting(None, "WANDB_MODE, or else offline", choices=("offline", "online"))
    project: str | None = setting(None, "WANDB_PROJECT, or else pfnbench")
    entity: str | None = setting(None, "WANDB_ENTITY, or else your own")
    group: str | None = setting(None, "WANDB_RUN_GROUP, or else the name of `out` or of its sweep")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.name == "csv" and (self.mode or self.project or self.entity or self.group):
            raise ValueError("logger.mode, project, entity and group are settings of logger=wandb, not of logger=csv.")
