"""A task whose folds are independent draws of one synthetic problem."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from pfnbench.priors.base import derive_seed
from pfnbench.tasks.task import Task

Draw = Callable[[np.random.Generator], tuple[np.ndarray | pd.DataFrame, np.ndarray]]


def fresh_draws(name: str, draw: Draw, test_rows: int, count: int, seed: int) -> Task:
    """`draw` gives x and y, whose last `test_rows` rows are the test rows. Integer y is classes."""
    xs, ys = zip(*(draw(np.random.default_rng(derive_seed(name, seed, fold))) for fold in range(count)), strict=True)
    x, y = pd.concat(map(pd.DataFrame, xs), ignore_index=True), np.concatenate(ys)
    x = x.astype(dict.fromkeys(pd.DataFrame(xs[0]).select_dtypes("category"), "category")).rename(columns=str)
    folds = [(block[:-test_rows], block[-test_rows:]) for block in np.arange(len(y)).reshape(count, -1)]
    return Task(name, "classification" if y.dtype.kind == "i" else "regression", x, y, folds)
