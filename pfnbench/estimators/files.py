"""`pfnbench predict`: a training file and a test file in, a file of predictions out."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from pfnbench.estimators.base import refusal
from pfnbench.estimators.classifier import PFNClassifier
from pfnbench.estimators.regressor import PFNRegressor
from pfnbench.models import PFN, load_model
from pfnbench.tables.categories import Category
from pfnbench.tables.cells import table_notes
from pfnbench.tables.layout import Request, TooLargeError
from pfnbench.tables.reading import Source, naming, read_cells
from pfnbench.tables.schema import LeftOut, require_columns, settled_types
from pfnbench.tables.targets import Labelled, Reading, label
from pfnbench.tables.writing import check_writable, write_table

# Rows without a target and columns that are left out do not count towards a model's limits. So a file is refused
# unread only when it is past them by this much, and otherwise once its target has been read.
SPARE_ROWS, SPARE_CELLS, SPARE_COLUMNS = 5, 2, 20
log = logging.getLogger(__name__)


def _read_training(path: Path, target: str, kind: str | None, reading: Reading, network: PFN) -> Labelled:
    ignored = sum(column_type == "ignore" for column_type in reading.types.values())

    def check_size(rows: int, columns: int) -> None:
        features = columns - ignored
        certain = max(0, features - SPARE_COLUMNS)
        if rows > network.max_rows or certain > network.max_features or rows * certain > network.max_cells:
            raise ValueError(refusal(network, network.domain.kinds[0], rows, features, 0))

    request = replace(
        reading.request(target),
        max_rows=SPARE_ROWS * network.max_rows,
        max_columns=network.max_features + SPARE_COLUMNS + ignored + 1,
        max_cells=math.inf if ignored else SPARE_CELLS * network.max_cells,
    )
    try:
        source = read_cells(path, request)
    except TooLargeError as error:
        with naming(path):
            reason = refusal(network, network.domain.kinds[0], error.rows, error.columns - 1 - ignored, 0)
            raise ValueError(str(reason).replace("The table has", "The table has at least")) from None
    with naming(path):
        return label(source, [target], kind, reading, check_size)


def _read_queries(path: Path, table: Labelled, copy: Sequence[str], encoding: str) -> tuple[Source, pd.DataFrame]:
    """The test file's cells, and its columns under the training file's schema."""
    needed = {name: column for name, column in table.schema.kept.items() if not isinstance(column, LeftOut)}
    names = [*map(str, table.schema.names), *copy]
    categories = [str(name) for name, column in needed.items() if isinstance(column, Category)]
    source = read_cells(path, Request(names, [*categories, *copy], encoding, every_row=True))
    with naming(path):
        if absent := [name for name in needed if name not in source.cells]:
            raise ValueError(f"it lacks these columns of the training file: {', '.join(map(repr, absent))}.")
        require_columns(copy, source.cells.columns, "it")
        return source, table.schema.read(source.cells)


def _predictions(network: PFN, table: Labelled, queries: pd.DataFrame, quantiles: Sequence[float]) -> pd.DataFrame:
    ((target, kind),), types = table.kinds.items(), settled_types(table.x, table.schema.text)
    y = table.y[target]
    if kind == "classification":
        classifier = PFNClassifier(network, column_types=types).fit(table.x, y.astype(str) if y.dtype == float else y)
        probabilities = classifier.predict_proba(queries)
        frame = pd.DataFrame(probabilities, columns=[f"probability_{label}" for label in classifier.classes_])
        frame.insert(0, "prediction", classifier.classes_[probabilities.argmax(1)])
    else:
        regressor = PFNRegressor(network, column_types=types).fit(table.x, y)
        mean, by_level = regressor.predict_mean_and_quantiles(queries, quantiles)
        frame = pd.DataFrame(by_level, columns=[f"quantile_{q:g}" for q in quantiles])
        frame.insert(0, "prediction", mean)
    return frame


def predict_file(
    train: Path,
    test: Path,
    target: str,
    out: Path,
    model: str,
    kind: str | None,
    quantiles: Sequence[float],
    reading: Reading,
    copy: Sequence[str] = (),
) -> None:
    """Writes a row for each of the test file's: the columns named in `copy`, the prediction, and its distribution."""
    if out.is_dir() or (out.is_file() and any(path.exists() and out.samefile(path) for path in (train, test))):
        raise ValueError(f"--out {out} is a folder or one of the input files. Name a new file.")
    check_writable(out)
    network = load_model(model)
    with table_notes(log.warning):
        table = _read_training(train, target, kind, reading, network)
        log.info("%s", table.schema)
        if kind is None:
            distinct = table.y[target].nunique()
            log.info(
                "Treating %r (%d distinct values) as %s; --kind changes that.", target, distinct, table.kinds[target]
            )
        source, queries = _read_queries(test, table, copy, reading.encoding)
        check_writable(out, len(queries))
        frame = _predictions(network, table, queries, quantiles)
    copied = source.cells[list(dict.fromkeys(copy))].reset_index(drop=True)
    copied = copied.rename(columns=lambda name: f"{name}_copied" if name in frame else name)
    write_table(pd.concat([copied, frame], axis=1), out)
    log.info("Wrote %d predictions to %s", len(frame), out)
