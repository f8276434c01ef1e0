"""The settings of an evaluation."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from pfnbench.settings.base import CommandSettings, LoggerSettings, OpenSettings, Part, setting

DEFAULT_METHODS = ["kernel", "catboost", "xgboost", "lightgbm", "random_forest", "linear"]


@dataclass(frozen=True)
class PerturbSettings(OpenSettings):
    """`chosen` holds each perturbation's levels, and beside them the settings that those perturbations take.

    Example:
        PerturbSettings({"outliers": [100, 10_000], "outlier_share": 0.05}, where="test", seeds=[0, 1, 2])
    """

    prefix: ClassVar[str] = "perturb."
    chosen: dict[str, Any] = field(default_factory=dict)
    where: str | None = setting(
        None, "the rows to damage; each kind has its default", choices=("train", "test", "both")
    )
    seeds: list[int] = setting([0], "each level runs once for each of these; a number N means the first N")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (isinstance(self.seeds, list) and self.seeds and all(type(n) is int and n >= 0 for n in self.seeds)):
            raise ValueError("perturb.seeds is how many seeds to run, or a list of them, as in [0,1,2].")

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> Self:
        chosen = dict(values)
        where, seeds = chosen.pop("where", None), chosen.pop("seeds", 1)
        return cls(chosen, where, list(range(seeds)) if type(seeds) is int else seeds)

    def to_mapping(self) -> dict[str, Any]:
        return self.chosen | {"where": self.where, "seeds": self.seeds}


@dataclass(frozen=True)
class EvaluateSettings(CommandSettings):
    """What `evaluate` takes. `configure` fills it from the names of the command line.

    Example:
        EvaluateSettings(methods=["kernel", "linear", {"mine": "runs/a"}], budgets=[0, 30], out="runs/b")
    """

    command: ClassVar[str] = "evaluate"
    parts: ClassVar[tuple[str, ...]] = ("suite",)
    suite: Part = field(default_factory=lambda: Part("pfnbench.tasks.local.bundled"))
    out: str = setting("runs/evaluate", "the folder; the command line adds a digest of its settings to this default")
    methods: list[Any] = setting(
        DEFAULT_METHODS, "baselines, shipped models and runs' folders; {LABEL: NAME} renames one"
    )
    options: dict[str, Any] = setting({}, "options.METHOD.SETTING=value changes a method's YAML")
    budgets: list[float] = setting([0.0], "seconds of tuning; 0 is the library's defaults")
    candidates: int | None = setting(
        None, "tune by this many settings instead of by time, which repeats exactly", least=1
    )
    spaces: str = setting("narrow", "the search spaces", choices=("narrow", "paper"))
    splits: int = setting(10, "a table without folds of its own is cut into this many", least=2)
    folds: int | None = setting(3, "how many of the folds to run; null runs all", least=1)
    seed: int = setting(0, "seeds the folds, the methods and the perturbations", least=0)
    perturb: PerturbSettings = field(default_factory=PerturbSettings)
    threads: int = setting(1, "for each fit, whatever the method", least=1)
    workers: int | None = setting(None, "fits at once; by default, the cores over the threads", least=1)
    scheduler: str | None = setting(None, "a Dask scheduler's address; its workers then take the place of `workers`")
    device: str = setting("cpu", "for PFNs and other networks; auto takes CUDA where there is one")
    timeout_s: float = setting(3600.0, "seconds allowed for one fit and its predictions", least=0.001)
    retry_failed: bool = setting(False, "run failed cells again")
    rescore: list[str] = setting([], "methods whose cells in `out` are deleted if other weights or code made them")
    reuse: str | None = setting(None, "another evaluation's folder, whose matching cells need not run again")
    archived: list[str] = setting([], "methods that do not run: their stored scores are shown, marked as archived")
    dry_run: bool = setting(False, "check everything, count the cells, and stop")
    metrics: list[str] = setting([], "for the report; the first that suits a kind of task ranks the methods")
    published: bool = setting(False, "show published scores beside ours")
    plugins: list[str] = setting([], "your modules that register parts")
    config_dirs: list[str] = setting([], "folders of your own YAML files, as with --config-dir")
    logger: LoggerSettings = field(default_factory=LoggerSettings)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.budgets or not all(0 <= budget < float("inf") for budget in self.budgets):
            raise ValueError(f"budgets are seconds, 0 or more, as in budgets=[0,30]; got {self.budgets!r}.")
        if self.candidates and any(self.budgets):
            raise ValueError("Tune by count or by time, not both: with candidates, set budgets=[0].")

    @property
    def named_methods(self) -> dict[str, str]:
        """Each method's label, and what it names."""
        pairs: list[tuple[Any, Any]] = []
        for entry in self.methods:
            if isinstance(entry, Mapping) and len(entry) != 1:
                raise ValueError(f"A method is a name, or one pair {{LABEL: NAME}}; got {entry!r}.")
            pairs += entry.items() if isinstance(entry, Mapping) else [(entry, entry)]
        named = {str(label): str(name) for label, name in pairs}
        if twice := [label for label, name in pairs if named[str(label)] != str(name)]:
            raise ValueError(f"Two methods have the label {twice[0]!r}.")
        return named
