"""The calls to the `openml` client. They have no timeouts, so each runs in a worker process under a deadline."""

import logging
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from pfnbench.tasks.folds import Fold

# The server's code for a database that is down or too busy. Its other codes concern the item that was asked for.
DATABASE_DOWN = 107


@dataclass(frozen=True)
class Failure:
    """Why a call gave nothing. If it is `lasting`, the server answered, and asking again would not help."""

    reason: str
    lasting: bool = False


class UnsuitableError(ValueError):
    """The task exists, but is not one that can be scored here."""


def call(function: Callable[[Any, int], Any], identifier: int, server: str, scratch: str, skip_parquet: bool) -> Any:
    """The function's result, or a `Failure`. This runs in the worker, where exceptions still have their types."""
    import openml
    import requests
    from openml import exceptions

    logging.getLogger("openml").setLevel(logging.ERROR)
    os.environ["OPENML_SKIP_PARQUET"] = str(skip_parquet).lower()
    openml.config.server = server
    # The client's own cache is unlocked pickles that a failed fetch deletes, so it only gets a scratch folder.
    openml.config.set_root_cache_directory(scratch)
    openml.config.set_retry_policy("human", n_retries=1)
    try:
        return function(openml, identifier)
    except exceptions.OpenMLServerException as error:
        return Failure(f"code {error.code}: {error.message.removesuffix(' - None')}", error.code != DATABASE_DOWN)
    except exceptions.OpenMLNotAuthorizedError:
        return Failure("it needs an API key", lasting=True)
    except (exceptions.OpenMLServerError, requests.RequestException) as error:
        return Failure(f"{type(error).__name__}: {' '.join(str(error).split())[:200]}")
    except Exception as error:
        # A private table, a bad checksum, or a file that the client cannot parse.
        return Failure(
            str(error) if isinstance(error, UnsuitableError) else f"{type(error).__name__}: {error}"[:200], True
        )


def suite_task_ids(openml: Any, suite: int) -> list[int]:
    return list(openml.study.get_suite(suite).tasks)


def describe(openml: Any, task_id: int) -> dict[str, Any]:
    """Name, kind and size, without downloading the table."""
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


def download(openml: Any, task_id: int) -> tuple[pd.DataFrame, str, list[list[Fold]]]:
    """The table without its ignored and row-id columns, its target's name, and each repeat's official folds."""
    task = openml.tasks.get_task(task_id)
    dataset = task.get_dataset()
    frame = dataset.get_data()[0]
    frame = frame.apply(lambda column: column.sparse.to_dense() if isinstance(column.dtype, pd.SparseDtype) else column)
    # In OpenML's Parquet files, categories that are whole numbers have lost their type.
    nominal = [feature.name for feature in dataset.features.values() if feature.data_type == "nominal"]
    frame = frame.astype({name: "category" for name in nominal if name in frame})
    if task.target_name not in frame:
        raise UnsuitableError(f"its table has no column {task.target_name!r}")
    repeats, splits, _ = task.get_split_dimensions()
    folds = [[task.get_train_test_split_indices(fold, repeat) for fold in range(splits)] for repeat in range(repeats)]
    return frame, task.target_name, folds
