"""Fresh draws from a prior, with the exact posterior where the prior has one."""

import numpy as np
import pandas as pd

from pfnbench.priors import Batch, Prior, generator_for
from pfnbench.tasks.folds import refuse_splits
from pfnbench.tasks.task import Suite, Task


def task_from_batch(name: str, batch: Batch, table: int) -> Task:
    """The table's first output, with the context as the only training fold."""
    context, rows = batch.context, batch.context.x.shape[1]
    x = pd.DataFrame(np.concatenate([context.x[table], batch.x_query[table]]).astype(float)).add_prefix("x")
    x = x.astype(dict.fromkeys(x.columns[context.categorical_mask()[table].numpy()], "category"))
    y = np.concatenate([context.y[table, :, 0], batch.y_query[table, :, 0]]).astype(int if context.classes else float)
    posterior = None
    if batch.exact_mean is not None and batch.exact_std is not None:
        mean, std = (np.r_[np.full(rows, np.nan), part[table, :, 0]] for part in (batch.exact_mean, batch.exact_std))
        posterior = (mean, std)
    kind = "classification" if context.classes else "regression"
    return Task(name, kind, x, y, [(np.arange(rows), np.arange(rows, len(y)))], posterior)


def from_prior(seed: int, splits: int, prior: Prior, datasets: int, stream: str = "test") -> Suite:
    """`stream="validation"` gives the tables that training validates on."""
    if stream not in ("test", "validation") or datasets < 1:
        raise ValueError(
            f"suite.stream is test or validation, and suite.datasets at least 1; got {stream}, {datasets}."
        )
    refuse_splits(splits, "each draw is one fold")
    tasks: list[Task] = []
    index = 0
    while len(tasks) < datasets:
        batch = prior.sample(generator_for(*((stream, index) if stream == "validation" else (stream, seed, index))))
        tasks += [task_from_batch(f"draw_{len(tasks) + table}", batch, table) for table in range(len(batch.x_query))]
        index += 1
    return Suite(tasks[:datasets])
