"""Other people's PFNs, each an extra that downloads its weights."""

import os
from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from pfnbench.baselines.external import require, torch_device
from pfnbench.baselines.method import Method
from pfnbench.baselines.preprocessing import NativeCategories
from pfnbench.tasks import Task


@dataclass(frozen=True)
class Pretrained(Method):
    """`params` go to the library's estimator."""

    device: str = "cpu"
    params: dict[str, Any] = field(default_factory=dict)

    @abstractmethod
    def model(self, classify: bool, seed: int, threads: int) -> Any: ...

    def build(self, task: Task, seed: int, threads: int) -> Pipeline:
        model = self.model(bool(task.classes), seed, threads).set_params(device=torch_device(self.device))
        return Pipeline([("prepare", NativeCategories(task.column_types)), ("model", model.set_params(**self.params))])

    def start(self, task: Task) -> None:
        """The weights are fetched by the first fit, which must be neither timed nor left to fail in every cell."""
        x = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 2)), columns=["a", "b"])
        estimator = self.build(task, 0, 1)[-1].set_params(device="cpu")
        estimator.fit(x, (x["a"] > 0).to_numpy(int) if task.classes else x["a"].to_numpy())


@dataclass(frozen=True)
class OfficialTabPFN(Pretrained):
    """The model of Hollmann et al. (Nature, 2025). The library's own default is a later one, behind a login."""

    max_classes = 10

    def __post_init__(self) -> None:
        require("tabpfn", extra="tabpfn")

    def model(self, classify: bool, seed: int, threads: int) -> Any:
        os.environ.setdefault("TABPFN_DISABLE_TELEMETRY", "1")
        from tabpfn import TabPFNClassifier, TabPFNRegressor

        shared = {"random_state": seed, "ignore_pretraining_limits": True, "auto_scale_n_estimators": False}
        if classify:
            return TabPFNClassifier(model_path="tabpfn-v2-classifier.ckpt", n_estimators=4, **shared)
        return TabPFNRegressor(model_path="tabpfn-v2-regressor.ckpt", n_estimators=8, **shared)

    def unsupported(self, task: Task) -> str | None:
        return f"more than {self.max_classes} classes" if task.classes > self.max_classes else None


@dataclass(frozen=True)
class TabICL(Pretrained):
    def __post_init__(self) -> None:
        require("tabicl", extra="tabicl")

    def model(self, classify: bool, seed: int, threads: int) -> Any:
        from tabicl import TabICLClassifier, TabICLRegressor

        return (TabICLClassifier if classify else TabICLRegressor)(random_state=seed, n_jobs=threads)
