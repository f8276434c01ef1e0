"""The settings of a report."""

from dataclasses import dataclass, field, fields
from typing import Any

from pfnbench.settings.base import LoggerSettings


@dataclass
class ReportSettings:
    """What `pfnbench report` takes.

    Attributes:
        runs: Paths of evaluations' folders, studies' folders or scores files.
        out: Where the report goes; by default, the only run's folder. Another folder also gets the merged scores.
        group_by: Training settings, such as `attention` or `optimizer.lr`. Runs that share them are one method, and
            their seeds are its repeats.
        reference: The method that every other is tested against.
        metrics: Each is a name such as `crps`, or has settings, as in `coverage(level=0.5)`. The first that suits a
            kind of task ranks the methods there.
        labels: Names to show in place of those of methods, groups or metrics.
        pool: The methods to compare and normalise over; by default, all but `mean`.
        blends: Further methods, each written `A+B`: the average of two methods' stored predictions.
        drop: Methods to leave out.
        replace: Methods to take only from the last run that has them, where earlier runs hold an outdated version.
        published: Whether to set the published scores of TabArena or the TabPFN paper beside ours.
        plugins: Modules that register metrics.
        logger: W&B, or `LoggerSettings("csv")` for files alone.

    Example:
        ReportSettings(["runs/ablation"], group_by=["attention"], reference="dva", metrics=["crps"])
    """

    runs: list[Any] = field(default_factory=list)
    out: Any = None
    group_by: list[str] = field(default_factory=list)
    reference: str | None = None
    metrics: list[str] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)
    pool: list[str] = field(default_factory=list)
    blends: list[str] = field(default_factory=list)
    drop: list[str] = field(default_factory=list)
    replace: list[str] = field(default_factory=list)
    published: bool = False
    plugins: list[str] = field(default_factory=list)
    logger: LoggerSettings = field(default_factory=LoggerSettings)

    @property
    def has_options(self) -> bool:
        """Whether any setting changes what the report shows."""
        return any(getattr(self, item.name) for item in fields(self) if item.name not in ("runs", "out", "logger"))

    def __post_init__(self) -> None:
        for name in ("runs", "group_by", "metrics", "pool", "blends", "drop", "replace", "plugins"):
            if not isinstance(value := getattr(self, name), list | tuple):
                raise ValueError(f"{name} is a list, as in {name}=[{value!r}].")
