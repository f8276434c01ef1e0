"""`pfnbench predict`: a training file and a test file in, a file of predictions out."""

import logging
from collections.abc import Collection, Sequence
from pathlib import Path

import pandas as pd

from pfnbench.estimators.classifier import PFNClassifier
from pfnbench.estimators.regressor import PFNRegressor
from pfnbench.models import load_model
from pfnbench.runs.folder import write_atomically
from pfnbench.tables.reading import is_parquet, read_table
from pfnbench.tables.targets import read_labelled
from pfnbench.tables.writing import write_csv

log = logging.getLogger(__name__)


def _refuse_if_far_too_long(path: Path, max_rows: int) -> None:
    """Counting lines takes a moment, and parsing them would not. A file near the limit gets the exact check later."""
    if path.is_file() and not is_parquet(path):
        with path.open("rb") as file:
            lines = sum(1 for line in file if line.strip(b" ,;\t\r\n"))
        if lines > 5 * max_rows:
            raise ValueError(
                f"{path} has {lines:,} lines, past this model's limit of {max_rows:,} rows. Use a random sample."
            )


def predict_file(
    train: Path,
    test: Path,
    target: str,
    out: Path,
    model: str,
    kind: str | None,
    quantiles: Sequence[float],
    categorical: Collection[str],
    decimal: str | None,
) -> None:
    network = load_model(model)
    _refuse_if_far_too_long(train, network.max_rows)
    if out.is_dir() or (out.exists() and any(path.exists() and out.samefile(path) for path in (train, test))):
        raise ValueError(f"--out {out} is a folder or one of the input files. Name a new file.")
    table = read_labelled(train, target, kind, categorical, decimal)
    if unknown := set(categorical) - {*table.x, target}:
        raise ValueError(f"--categorical names {unknown.pop()!r}, which is not a column of {train}.")
    queries = read_table(test, categorical, decimal, like=table.x)
    if absent := [name for name in table.x if name not in queries]:
        raise ValueError(f"{test} lacks these columns of {train}: {', '.join(map(repr, absent))}.")
    queries = queries[table.x.columns]
    if kind is None:
        log.info("Treating %r (%d distinct values) as %s; --kind changes that.", target, table.y.nunique(), table.kind)

    if table.kind == "classification":
        classifier = PFNClassifier(network).fit(table.x, table.y.astype(str) if table.y.dtype == float else table.y)
        probabilities = classifier.predict_proba(queries)
        frame = pd.DataFrame(probabilities, columns=[f"probability_{label}" for label in classifier.classes_])
        frame.insert(0, "prediction", classifier.classes_[probabilities.argmax(1)])
    else:
        regressor = PFNRegressor(network).fit(table.x, table.y)
        frame = pd.DataFrame(
            regressor.predict_quantiles(queries, quantiles), columns=[f"quantile_{q:g}" for q in quantiles]
        )
        frame.insert(0, "prediction", regressor.predict(queries))
    if is_parquet(out):
        write_atomically(out, frame.to_parquet(index=False))
    else:
        write_csv(frame, out)
    log.info("Wrote %d predictions to %s", len(frame), out)
