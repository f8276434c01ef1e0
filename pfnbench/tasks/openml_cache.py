"""OpenML's tasks, kept as our own Parquet and folds, so that a cached suite needs no network."""

import hashlib
import json
import logging
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pfnbench.processes import Worker, WorkerError
from pfnbench.runs.folder import write_atomically, write_json
from pfnbench.tasks import openml_client
from pfnbench.tasks.folds import Fold
from pfnbench.tasks.from_files import nominal_columns
from pfnbench.tasks.openml_client import Failure, UnsuitableError

# So many different items in a row must go unanswered before the server counts as down.
OUTAGE_AFTER = 3
log = logging.getLogger(__name__)


class OpenML:
    """Fetches one thing at a time. In an outage only the cache is used.

    A call raises `ConnectionError` if the server did not answer, and `UnsuitableError` if it refused the item.
    """

    def __init__(self, server: str, cache: str | None, timeout_s: float, attempts: int) -> None:
        if attempts < 1 or timeout_s <= 0:
            raise ValueError(f"suite.attempts and suite.timeout_s must be positive; got {attempts} and {timeout_s}.")
        root = Path(cache or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "pfnbench" / "openml").expanduser()
        self.cache = root / hashlib.sha256(server.encode()).hexdigest()[:12]
        self.server, self.timeout_s, self.attempts = server, timeout_s, attempts
        self.worker, self.unanswered = Worker(), list[str]()
        self.skip_parquet = os.environ.get("OPENML_SKIP_PARQUET", "").lower() == "true"

    def _attempt(self, function: Callable[..., Any], identifier: int, skip_parquet: bool) -> Any:
        with tempfile.TemporaryDirectory() as scratch:
            arguments = (function, identifier, self.server, scratch, skip_parquet)
            try:
                return self.worker.call(openml_client.call, *arguments, seconds=self.timeout_s)
            except WorkerError as error:
                return Failure(str(error))

    def _fetch(self, function: Callable[..., Any], identifier: int) -> Any:
        if len(self.unanswered) >= OUTAGE_AFTER:
            raise ConnectionError(self.unanswered[-1])
        # Parquet comes from another host, on which the client would wait past our deadline before it tried ARFF.
        parquet_first = function is openml_client.download and not self.skip_parquet
        if parquet_first and not isinstance(result := self._attempt(function, identifier, False), Failure):
            self.unanswered = []
            return result
        for attempt in range(self.attempts):
            time.sleep(2**attempt - 1)
            result = self._attempt(function, identifier, True)
            if not isinstance(result, Failure) or result.lasting:
                self.unanswered = []
                if isinstance(result, Failure):
                    raise UnsuitableError(result.reason)
                self.skip_parquet |= parquet_first
                return result
        self.unanswered.append(f"OpenML did not serve {identifier} in {self.attempts} attempts ({result.reason})")
        raise ConnectionError(self.unanswered[-1])

    def _cached(self, function: Callable[..., Any], identifier: int) -> Any:
        path = self.cache / f"{function.__name__}_{identifier}.json"
        if not path.exists():
            write_json(path, self._fetch(function, identifier))
        return json.loads(path.read_text())

    def task_ids(self, suite: int) -> list[int]:
        try:
            return self._cached(openml_client.suite_task_ids, suite)
        except UnsuitableError as error:
            raise ValueError(f"OpenML refused suite {suite} ({error}).") from None

    def describe(self, task_id: int) -> dict[str, Any]:
        return self._cached(openml_client.describe, task_id)

    def table(self, task_id: int, name: str, repeats: int) -> tuple[pd.DataFrame, pd.Series, list[Fold]]:
        """The features, the target, and the official folds of up to so many repeats."""
        table, record = self.cache / f"task_{task_id}.parquet", self.cache / f"task_{task_id}.json"
        stored = json.loads(record.read_text()) if record.exists() and table.exists() else None
        # A record without `splits` holds the first repeat alone.
        if not stored or (repeats > 1 and "splits" not in stored):
            log.info("Downloading %s (task %d)", name, task_id)
            frame, target, repeated = self._fetch(openml_client.download, task_id)
            write_atomically(table, frame.to_parquet(index=False))
            folds = [[rows.tolist() for rows in fold] for repeat in repeated for fold in repeat]
            nominal = list(frame.select_dtypes("category"))
            stored = {"target": target, "nominal": nominal, "splits": len(repeated[0]), "folds": folds}
            write_atomically(record, json.dumps(stored))
        frame = pd.read_parquet(table).astype(dict.fromkeys(stored["nominal"], "category"))
        for column in nominal_columns(frame):
            frame[column] = frame[column].astype("category").cat.as_unordered()
        y = frame.pop(stored["target"])
        if y.isna().any():
            raise UnsuitableError("it has missing targets")
        folds = stored["folds"][: repeats * stored.get("splits", len(stored["folds"]))]
        return frame, y, [(np.sort(train), np.sort(test)) for train, test in folds]
