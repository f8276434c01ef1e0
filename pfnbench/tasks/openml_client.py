"""The calls to the `openml` client. They have no timeouts, so each runs in a worker process under a deadline."""

import logging
from dataclasses import dataclass
from typing import Any

import pandas as pd

from pfnbench.tasks.task import Fold


@dataclass(frozen=True)
class Connection:
    server: str
    scratch: str

    def client(self) -> Any:
        import openml

        logging.getLogger("openml").setLevel(logging.ERROR)
        openml.config.server = self.server
        # The client's own cache is unlocked pickles that a failed fetch deletes, so it only gets a scratch folder.
        openml.config.set_root_cache_directory(self.scratch)
        openml.config.set_retry_policy("human", n_retries=1)
        return openml


def suite_task_ids(connection: Connection, suite: int) -> list[int]:
    return list(connection.client().study.get_suite(suite).tasks)


def describe(connection: Connection, task_id: int) -> dict[str, Any]:
    """Name, kind and size, without downloading the table."""
    openml = connection.client()
    task = openml.tasks.get_task(task_id)
    kinds = {openml.tasks.OpenMLClassificationTask: "classification", openml.tasks.OpenMLRegressionTask: "regression"}
    dataset = openml.datasets.get_dataset(task.dataset_id, download_qualities=True)
    qualities = dataset.qualities or {}
    return {
        "name": dataset.name,
        "kind": kinds.get(type(task)),
        "rows": qualities.get("NumberOfInstances", 0),
        "features": qualities.get("NumberOfFeatures", 1) - 1,
        "classes": qualities.get("NumberOfClasses", 0),
    }


def download(connection: Connection, task_id: int) -> tuple[pd.DataFrame, str, list[Fold]]:
    """The table without its ignored and row-id columns, its target's name, and the official folds."""
    task = connection.client().tasks.get_task(task_id)
    frame, _, nominal, names = task.get_dataset().get_data(dataset_format="dataframe")
    frame = frame.apply(lambda column: column.sparse.to_dense() if isinstance(column.dtype, pd.SparseDtype) else column)
    frame = frame.astype({name: "category" for name, is_nominal in zip(names, nominal, strict=True) if is_nominal})
    repeats, splits, _ = task.get_split_dimensions()
    folds = [task.get_train_test_split_indices(fold, repeat) for repeat in range(repeats) for fold in range(splits)]
    return frame, task.target_name, folds
