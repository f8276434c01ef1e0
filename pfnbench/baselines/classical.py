"""scikit-learn's baselines. `spaces="paper"` takes the TabPFN authors' ranges; the default suits short budgets."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import loguniform, randint
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

from pfnbench.baselines.method import Method, Space
from pfnbench.baselines.normal import NormalRegressor
from pfnbench.baselines.preprocessing import dense_numbers
from pfnbench.tasks import Task


def on_dense_numbers(task: Task, model: Any) -> Pipeline:
    """A scikit-learn model behind the preprocessing that our own baselines get.

    Numbers are imputed and scaled, categories are one-hot, and a regressor sees a standardised target.

    Example:
        on_dense_numbers(task, KNeighborsRegressor()).fit(task.x, task.y)
    """
    if not task.classes:
        model = TransformedTargetRegressor(model, transformer=StandardScaler(), check_inverse=False)
    return Pipeline([("prepare", dense_numbers(task.column_types)), ("model", model)])


def in_pipeline(kind: str, space: Space) -> Space:
    """A model's search space, under the names that its parameters have within `on_dense_numbers`.

    Example:
        in_pipeline("regression", {"n_neighbors": range(1, 30)})
    """
    prefix = "model__" if kind == "classification" else "model__regressor__"
    return {prefix + name: values for name, values in space.items()}


@dataclass(frozen=True)
class Tunable(Method):
    spaces: str = "narrow"

    def __post_init__(self) -> None:
        if self.spaces not in ("narrow", "paper"):
            raise ValueError(f"spaces is narrow or paper; got {self.spaces!r}.")


class RandomForest(Tunable):
    def build(self, task: Task, seed: int, threads: int) -> Pipeline:
        forest = RandomForestClassifier if task.classes else RandomForestRegressor
        return on_dense_numbers(task, forest(random_state=seed, n_jobs=threads))

    def space(self, kind: str) -> Space:
        narrow = {
            "n_estimators": [200],
            "max_features": ["sqrt", 0.33, 0.6, 1.0],
            "min_samples_leaf": [1, 1, 2, 4, 8, 16],
        }
        paper = {
            "n_estimators": randint(20, 200),
            "max_features": ["sqrt", None],
            "max_depth": randint(1, 45),
            "min_samples_split": [5, 10],
        }
        return in_pipeline(kind, paper if self.spaces == "paper" else narrow)


class Linear(Tunable):
    multi_output = True

    def build(self, task: Task, seed: int, threads: int) -> Pipeline:
        return on_dense_numbers(task, LogisticRegression(max_iter=1000) if task.classes else Ridge())

    def space(self, kind: str) -> Space:
        strength = loguniform(math.exp(-5), 5) if self.spaces == "paper" else loguniform(1e-3, 1e3)
        return in_pipeline(kind, {"C" if kind == "classification" else "alpha": strength})


class LeastSquares(Method):
    multi_output = True

    def build(self, task: Task, seed: int, threads: int) -> Pipeline:
        return on_dense_numbers(task, LinearRegression())

    def unsupported(self, task: Task) -> str | None:
        return "regression only" if task.classes else None


class CalibratedSVC(SVC):
    """Probabilities by Platt scaling on five folds, or on fewer when a class is too small for five."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "CalibratedSVC":
        self.classes_, counts = np.unique(y, return_counts=True)
        everything = [(np.arange(len(y)),) * 2]
        folds = min(5, counts.min()) if counts.min() > 1 else everything
        self.calibrated_ = CalibratedClassifierCV(SVC(**self.get_params()), cv=folds, ensemble=counts.min() == 1).fit(
            X, y
        )
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.calibrated_.predict_proba(X)


class SVM(Tunable):
    def build(self, task: Task, seed: int, threads: int) -> Pipeline:
        return on_dense_numbers(task, CalibratedSVC() if task.classes else SVR())

    def space(self, kind: str) -> Space:
        narrow = {"C": loguniform(0.1, 300), "gamma": loguniform(1e-3, 1)}
        paper = {"C": [0.1, 1, 10, 100], "gamma": ["auto", "scale"], "kernel": ["rbf", "poly", "sigmoid"]}
        return in_pipeline(kind, paper if self.spaces == "paper" else narrow)


class MLP(Tunable):
    def build(self, task: Task, seed: int, threads: int) -> Pipeline:
        return on_dense_numbers(task, (MLPClassifier if task.classes else MLPRegressor)(random_state=seed))

    def space(self, kind: str) -> Space:
        paper = self.spaces == "paper"
        widths = (16, 32, 64, 128, 256, 512) if paper else (32, 64, 128)
        return in_pipeline(
            kind,
            {
                "hidden_layer_sizes": [(width,) * layers for width in widths for layers in (1, 2, 3)],
                "learning_rate_init": loguniform(1e-5 if paper else 5e-4, 1e-2),
                "alpha": loguniform(1e-5, 1e-2) if paper else loguniform(1e-4, 3),
            },
        )


class Mean(Method):
    """The context's mean and spread, or its class shares."""

    multi_output = True

    def build(self, task: Task, seed: int, threads: int) -> Any:
        return DummyClassifier() if task.classes else ContextMean()


class ContextMean(NormalRegressor):
    def fit(self, X: Any, y: np.ndarray) -> "ContextMean":
        self.mean_, self.std_ = y.mean(0), y.std(0) + 1e-30
        return self

    def moments(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        return np.stack([self.mean_] * len(X)), np.stack([self.std_] * len(X))
