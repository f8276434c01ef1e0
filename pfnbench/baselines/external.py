"""Any installed scikit-learn estimator as a method, from a YAML file alone."""

from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

from hydra.utils import get_object
from scipy import stats
from sklearn.pipeline import Pipeline

from pfnbench.baselines.classical import in_pipeline, on_dense_numbers
from pfnbench.baselines.method import Method, Space
from pfnbench.baselines.preprocessing import NativeCategories
from pfnbench.tasks import Task


@dataclass(frozen=True)
class External(Method):
    """`classifier` and `regressor` are import paths. `preprocessing` is `dense` or `native`.

    `search` maps a parameter to a list, or to a SciPy distribution such as `{loguniform: [0.1, 10]}`.
    """

    classifier: str | None = None
    regressor: str | None = None
    params: dict[str, Any] = field(default_factory=dict)
    search: dict[str, Any] = field(default_factory=dict)
    preprocessing: str = "dense"

    def __post_init__(self) -> None:
        if self.preprocessing not in ("dense", "native"):
            raise ValueError(f"preprocessing is dense or native; got {self.preprocessing!r}.")
        for package in {path.split(".")[0] for path in (self.classifier, self.regressor) if path}:
            if not find_spec(package):
                raise ValueError(f"The package {package!r} is not installed.")

    def _path(self, task: Task) -> str | None:
        return self.classifier if task.classes else self.regressor

    def unsupported(self, task: Task) -> str | None:
        return None if self._path(task) else f"no estimator for {task.kind}"

    def build(self, task: Task, seed: int, threads: int) -> Pipeline:
        model = get_object(str(self._path(task)))(**self.params)
        offered = {"random_state": seed, "n_jobs": threads}
        model.set_params(**{name: offered[name] for name in offered.keys() & model.get_params() - self.params.keys()})
        if self.preprocessing == "dense":
            return on_dense_numbers(task, model)
        return Pipeline([("prepare", NativeCategories()), ("model", model)])

    def space(self, kind: str) -> Space:
        space = {
            name: values
            if isinstance(values, list)
            else next(getattr(stats, law)(*ends) for law, ends in values.items())
            for name, values in self.search.items()
        }
        return in_pipeline(kind if self.preprocessing == "dense" else "classification", space)
