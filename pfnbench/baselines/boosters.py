"""Boosted trees with native categories.

The narrow spaces follow TabArena's and stop early; the `paper` spaces are the TabPFN authors'.
"""

import math
from abc import abstractmethod
from typing import Any

import numpy as np
from scipy.stats import loguniform, randint, uniform
from sklearn.base import BaseEstimator

from pfnbench.baselines.classical import Tunable
from pfnbench.baselines.method import Space
from pfnbench.baselines.preprocessing import NativeCategories
from pfnbench.tasks import Task

PATIENCE = 50
UNTIL_STALLED = {"n_estimators": [3000], "stop_early": [True], "learning_rate": loguniform(0.02, 0.2)}


def between(low: float, high: float) -> Any:
    return uniform(low, high - low)


def exponents(low: float, high: float) -> Any:
    return loguniform(math.exp(low), math.exp(high))


class Booster(BaseEstimator):
    """`set_params` passes anything on to the library."""

    def __init__(
        self,
        library: "BoosterMethod",
        classify: bool,
        seed: int,
        threads: int,
        column_types: dict | None = None,
        options: dict | None = None,
    ) -> None:
        self.library, self.classify, self.seed, self.threads = library, classify, seed, threads
        self.column_types, self.options = column_types, options

    def set_params(self, **params: Any) -> "Booster":
        self.options = (self.options or {}) | params
        return self

    def fit(self, X: Any, y: np.ndarray, validation: tuple[Any, np.ndarray] | None = None) -> "Booster":
        """With `stop_early`, `validation` decides the number of trees, and `learned_params_` records it."""
        options = dict(self.options or {})
        stop_early = options.pop("stop_early", False)
        self.encoder_ = NativeCategories(self.column_types).fit(X, y)
        if self.classify:
            self.classes_ = np.unique(y)
        else:
            self.shift_, self.scale_ = y.mean(), y.std() or 1.0
        held_out = None
        if stop_early and validation is not None:
            known = np.isin(validation[1], self.classes_) if self.classify else np.ones(len(validation[1]), bool)
            held_out = (self.encoder_.transform(validation[0][known]), self._encode(validation[1][known]))
        self.model_ = self.library.model(self.classify, self.seed, self.threads).set_params(**options)
        self.library.train(self.model_, self.encoder_.transform(X), self._encode(y), held_out)
        self.learned_params_ = self.library.learned(self.model_) if held_out else {}
        return self

    def _encode(self, y: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.classes_, y) if self.classify else (y - self.shift_) / self.scale_

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.model_.predict_proba(self.encoder_.transform(X))

    def predict(self, X: Any) -> np.ndarray:
        if self.classify:
            return self.classes_[self.predict_proba(X).argmax(1)]
        return self.model_.predict(self.encoder_.transform(X)).astype(float) * self.scale_ + self.shift_


class BoosterMethod(Tunable):
    def build(self, task: Task, seed: int, threads: int) -> Booster:
        try:
            self.model(bool(task.classes), seed, threads)  # imports the library now, outside any timing
        except (OSError, ValueError) as error:
            if "libomp" in str(error):
                raise OSError("it needs OpenMP, which on macOS comes from `brew install libomp`") from error
            raise
        return Booster(self, bool(task.classes), seed, threads, task.column_types)

    @abstractmethod
    def model(self, classify: bool, seed: int, threads: int) -> Any: ...

    @abstractmethod
    def train(self, model: Any, x: Any, y: np.ndarray, held_out: Any) -> None:
        """Stops early if there are held-out rows."""

    @abstractmethod
    def learned(self, model: Any) -> dict[str, int]:
        """The parameters under which a fit without held-out rows gives the model that stopped early."""


class XGBoost(BoosterMethod):
    def model(self, classify: bool, seed: int, threads: int) -> Any:
        from xgboost import XGBClassifier, XGBRegressor

        return (XGBClassifier if classify else XGBRegressor)(enable_categorical=True, random_state=seed, n_jobs=threads)

    def train(self, model: Any, x: Any, y: np.ndarray, held_out: Any) -> None:
        model.set_params(early_stopping_rounds=held_out and PATIENCE).fit(
            x, y, eval_set=held_out and [held_out], verbose=False
        )

    def learned(self, model: Any) -> dict[str, int]:
        return {"n_estimators": model.best_iteration + 1}

    def space(self, kind: str) -> Space:
        samples = ("subsample", "colsample_bytree", "colsample_bylevel")
        if self.spaces == "narrow":
            shape = {"max_depth": randint(4, 11), "min_child_weight": loguniform(1e-3, 5)}
            return UNTIL_STALLED | shape | dict.fromkeys(samples, between(0.6, 1))
        return {
            "n_estimators": randint(100, 4001),
            "learning_rate": exponents(-7, 0),
            "max_depth": randint(1, 10),
            "min_child_weight": exponents(-16, 5),
            **dict.fromkeys(samples, between(0.2, 1)),
            **dict.fromkeys(("reg_alpha", "reg_lambda", "gamma"), exponents(-16, 2)),
        }


class CatBoost(BoosterMethod):
    def model(self, classify: bool, seed: int, threads: int) -> Any:
        from catboost import CatBoostClassifier, CatBoostRegressor

        model = CatBoostClassifier if classify else CatBoostRegressor
        return model(random_seed=seed, thread_count=threads, verbose=False, allow_writing_files=False)

    def train(self, model: Any, x: Any, y: np.ndarray, held_out: Any) -> None:
        categories = list(x.select_dtypes("category"))
        model.fit(x, y, cat_features=categories, eval_set=held_out, early_stopping_rounds=held_out and PATIENCE)

    def learned(self, model: Any) -> dict[str, int]:
        # Asked for under 200 trees, CatBoost would lower these two by itself.
        used = model.get_all_params()
        kept = {name: used[name] for name in ("max_ctr_complexity", "leaf_estimation_iterations") if name in used}
        return {"n_estimators": model.tree_count_} | kept

    def space(self, kind: str) -> Space:
        if self.spaces == "narrow":
            return UNTIL_STALLED | {
                "depth": randint(4, 9),
                "l2_leaf_reg": loguniform(1e-4, 5),
                "one_hot_max_size": [2, 8, 32],
            }
        return {
            "n_estimators": randint(100, 4001),
            "learning_rate": exponents(-5, 0),
            "random_strength": randint(1, 20),
            "l2_leaf_reg": loguniform(1, 10),
            "bootstrap_type": ["Bayesian"],
            "bagging_temperature": between(0, 1),
            "leaf_estimation_iterations": randint(1, 20),
        }


class LightGBM(BoosterMethod):
    def model(self, classify: bool, seed: int, threads: int) -> Any:
        from lightgbm import LGBMClassifier, LGBMRegressor

        return (LGBMClassifier if classify else LGBMRegressor)(random_state=seed, n_jobs=threads, verbose=-1)

    def train(self, model: Any, x: Any, y: np.ndarray, held_out: Any) -> None:
        from lightgbm import early_stopping

        if held_out:
            model.fit(x, y, eval_X=held_out[0], eval_y=held_out[1], callbacks=[early_stopping(PATIENCE, verbose=False)])
        else:
            model.fit(x, y)

    def learned(self, model: Any) -> dict[str, int]:
        return {"n_estimators": model.best_iteration_}

    def space(self, kind: str) -> Space:
        if self.spaces == "narrow":
            return UNTIL_STALLED | {
                "num_leaves": np.geomspace(2, 200, 30).round().astype(int).tolist(),
                "min_child_samples": np.geomspace(1, 64, 13).round().astype(int).tolist(),
                "colsample_bytree": between(0.4, 1),
                "subsample": between(0.7, 1),
                "subsample_freq": [1],
            }
        return {
            "n_estimators": randint(50, 2001),
            "learning_rate": exponents(-3, 0),
            "num_leaves": randint(5, 50),
            "max_depth": randint(3, 20),
            "min_child_weight": [10.0**power for power in range(-5, 5)],
            "subsample_freq": [1],
            **dict.fromkeys(("subsample", "colsample_bytree"), between(0.2, 0.8)),
            **dict.fromkeys(("reg_alpha", "reg_lambda"), (0, 0.1, 1, 2, 5, 7, 10, 50, 100)),
        }
