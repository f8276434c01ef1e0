"""RealMLP, TabM and xRFM, through pytabkit. Each holds out a fifth of its training rows, to stop early."""

import io
import threading
from abc import abstractmethod
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from typing import Any

from scipy.stats import loguniform
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor, make_column_selector
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from pfnbench.baselines.boosters import between
from pfnbench.baselines.classical import in_pipeline
from pfnbench.baselines.external import require, torch_device
from pfnbench.baselines.method import Method, Space
from pfnbench.baselines.preprocessing import NativeCategories
from pfnbench.tasks import Task


class Quiet(Pipeline):
    """xRFM prints every round of every fit."""

    def fit(self, X: Any, y: Any = None, **params: Any) -> "Quiet":
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            return super().fit(X, y, **params)


def _without_gaps(task: Task) -> Pipeline:
    """pytabkit takes categories as they are, but no missing numbers."""
    imputer = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
    numbers = [("numbers", imputer, make_column_selector(dtype_exclude="category"))]
    return make_pipeline(
        NativeCategories(task.column_types),
        ColumnTransformer(numbers, remainder="passthrough").set_output(transform="pandas"),
    )


@dataclass(frozen=True)
class TabKit(Method):
    """`params` go to pytabkit's estimator; `n_cv: 8` bags it as TabArena does."""

    device: str = "cpu"
    params: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require("pytabkit", extra="pytabkit")

    @abstractmethod
    def model(self, classify: bool) -> Any: ...

    def build(self, task: Task, seed: int, threads: int) -> Pipeline:
        shared = {"device": torch_device(self.device), "random_state": seed, "n_threads": threads}
        model = self.model(bool(task.classes)).set_params(**shared | self.params)
        if not task.classes:
            model = TransformedTargetRegressor(model, transformer=StandardScaler(), check_inverse=False)
        return Quiet([("prepare", _without_gaps(task)), ("model", model)])


class RealMLP(TabKit):
    """Holzmüller, Grinsztajn and Steinwart (2024), at its tuned defaults. As they advise where probabilities are
    scored, it stops on the cross-entropy and does not smooth labels."""

    def model(self, classify: bool) -> Any:
        from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor

        return (
            RealMLP_TD_Classifier(val_metric_name="cross_entropy", use_ls=False) if classify else RealMLP_TD_Regressor()
        )

    def space(self, kind: str) -> Space:
        shapes = [[256] * 3, [64] * 5, [512]]
        own = {"lr": loguniform(0.02, 0.3), "p_drop": [0.0, 0.15, 0.3], "wd": [0.0, 0.02], "hidden_sizes": shapes}
        return in_pipeline(kind, own | {"plr_sigma": loguniform(0.05, 0.5)})


class TabM(TabKit):
    """Gorishniy, Kotelnikov and Babenko (2025)."""

    def model(self, classify: bool) -> Any:
        from pytabkit import TabM_D_Classifier, TabM_D_Regressor

        return TabM_D_Classifier(val_metric_name="cross_entropy") if classify else TabM_D_Regressor()

    def space(self, kind: str) -> Space:
        shape = {"n_blocks": [1, 2, 3, 4], "d_block": [128, 256, 512]}
        return in_pipeline(kind, shape | {"lr": loguniform(1e-4, 3e-3), "dropout": between(0, 0.5)})


class XRFM(TabKit):
    """Recursive feature machines in the leaves of a tree (Beaglehole et al., 2025)."""

    def model(self, classify: bool) -> Any:
        import xrfm  # noqa: F401  (pytabkit would import it only in the middle of a timed fit)
        from pytabkit import XRFM_D_Classifier, XRFM_D_Regressor
        from tqdm import tqdm

        tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a worker that is killed would leak
        return XRFM_D_Classifier(val_metric_name="cross_entropy") if classify else XRFM_D_Regressor()

    def space(self, kind: str) -> Space:
        kernel = {"bandwidth": loguniform(0.5, 200), "exponent": between(0.7, 1.4), "diag": [False, True]}
        return in_pipeline(kind, kernel | {"reg": loguniform(1e-6, 1)})
