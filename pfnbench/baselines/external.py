"""Any installed scikit-learn estimator as a method, from a YAML file alone."""

from dataclasses import dataclass, field
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any, Literal

from scipy import stats
from sklearn.model_selection import ParameterSampler
from sklearn.pipeline import Pipeline

from pfnbench.baselines.classical import in_pipeline, on_dense_numbers
from pfnbench.baselines.method import Method, Space
from pfnbench.baselines.preprocessing import NativeCategories
from pfnbench.fingerprint import is_library, library_version
from pfnbench.tasks import Task


def require(package: str, extra: str | None = None) -> None:
    if not find_spec(package):
        remedy = f" Install pfnbench's `{extra}` extra." if extra else ""
        raise ValueError(f"The package {package!r} is not installed.{remedy}")


def torch_device(name: str) -> str:
    """Never left to a library, which would take a GPU unasked."""
    import torch

    return ("cuda" if torch.cuda.is_available() else "cpu") if name == "auto" else name


@dataclass(frozen=True)
class External(Method):
    """`classifier` and `regressor` are import paths. `preprocessing` is `dense` or `native`.

    `search` maps a parameter to a list, or to a SciPy distribution such as `{loguniform: [0.1, 10]}`.
    """

    classifier: str | None = None
    regressor: str | None = None
    params: dict[str, Any] = field(default_factory=dict)
    search: dict[str, Any] = field(default_factory=dict)
    preprocessing: Literal["dense", "native"] = "dense"

    def __post_init__(self) -> None:
        if self.preprocessing not in ("dense", "native"):
            raise ValueError(f"preprocessing is dense or native; got {self.preprocessing!r}.")
        for package in self._packages():
            require(package)
        try:
            self.space("classification")
        except (AttributeError, TypeError, StopIteration):
            raise ValueError("Each entry of search is a list, or a distribution such as {uniform: [0, 1]}.") from None

    def _packages(self) -> set[str]:
        return {path.split(".")[0] for path in (self.classifier, self.regressor) if path}

    def code(self) -> list[Any]:
        """An estimator of the user's own counts by its source, and a library's by its version."""
        own = [path for path in (self.classifier, self.regressor) if path and not is_library(path.split(".")[0])]
        return [*super().code(), *map(resolve_name, own)]

    def identity(self) -> dict[str, Any]:
        identity = super().identity()
        return identity | {
            "libraries": identity["libraries"] | {name: library_version(name) for name in self._packages()}
        }

    def start(self, task: Task) -> None:
        """A misspelt parameter in `search` would make every candidate lose to the default."""
        if space := self.space(task.kind):
            self.build(task, 0, 1).set_params(**next(iter(ParameterSampler(space, 1, random_state=0))))

    def _path(self, task: Task) -> str | None:
        return self.classifier if task.classes else self.regressor

    def unsupported(self, task: Task) -> str | None:
        return None if self._path(task) else f"no estimator for {task.kind}"

    def build(self, task: Task, seed: int, threads: int) -> Pipeline:
        model = resolve_name(str(self._path(task)))(**self.params)
        offered = {"random_state": seed, "n_jobs": threads}
        model.set_params(**{name: offered[name] for name in offered.keys() & model.get_params() - self.params.keys()})
        if self.preprocessing == "dense":
            return on_dense_numbers(task, model)
        return Pipeline([("prepare", NativeCategories(task.column_types)), ("model", model)])

    def space(self, kind: str) -> Space:
        space = {
            name: values
            if isinstance(values, list)
            else next(getattr(stats, law)(*ends) for law, ends in values.items())
            for name, values in self.search.items()
        }
        return in_pipeline(kind if self.preprocessing == "dense" else "classification", space)
