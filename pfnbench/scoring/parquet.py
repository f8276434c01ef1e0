"""A cell's predictions as a Parquet file, with a line for each test row and output.

All files have the same columns, so `pandas.read_parquet` reads a folder of them as one table.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pfnbench.formats import check_version
from pfnbench.runs.folder import write_atomically
from pfnbench.scoring.predictions import LEVELS, Predictions

FORMAT_VERSION = 1
CELL_COLUMNS = {
    "dataset": pa.string(),
    "fold": pa.int64(),
    "method": pa.string(),
    "budget_s": pa.float64(),
    "candidate_limit": pa.int64(),
    "perturbation": pa.string(),
    "level": pa.float64(),
    "repeat": pa.int64(),
}
NUMBERS = ("target", "mean", "log_density", "kl")
LISTS = ("probabilities", "quantiles")


def write_predictions(predictions: Predictions, cell: Mapping[str, Any], path: Path) -> None:
    lines, rows = predictions.target.size, len(predictions.rows)
    outputs = lines // rows
    columns = {name: pa.repeat(pa.scalar(cell[name]).cast(kind), lines) for name, kind in CELL_COLUMNS.items()}
    columns["row"] = pa.array(np.repeat(predictions.rows, outputs), pa.int64())
    columns["output"] = pa.array(np.tile(np.arange(outputs), rows), pa.int64())
    for name in (*NUMBERS, *LISTS):
        values = getattr(predictions, name)
        if values is None:
            columns[name] = pa.nulls(lines, pa.list_(pa.float64()) if name in LISTS else pa.float64())
            continue
        flat = pa.array(values.astype(float).ravel())
        starts = np.arange(lines + 1, dtype=np.int32) * (len(flat) // lines)
        columns[name] = pa.ListArray.from_arrays(starts, flat) if name in LISTS else flat
    about = {"format_version": FORMAT_VERSION, "levels": LEVELS.tolist(), "class_names": predictions.class_names}
    buffer = pa.BufferOutputStream()
    table = pa.table(columns, metadata={"pfnbench": json.dumps(about)})
    pq.write_table(table, buffer, compression="zstd", use_dictionary=list(CELL_COLUMNS), write_page_checksum=True)
    write_atomically(path, buffer.getvalue().to_pybytes())


def read_predictions(path: Path) -> Predictions:
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            table = file.read(["row", "output", *NUMBERS, *LISTS], use_threads=False)
        about = json.loads(table.schema.metadata[b"pfnbench"])
    except (pa.ArrowException, OSError, KeyError, TypeError):
        raise ValueError(f"{path} is damaged. Delete it; its cell keeps the scores that it has.") from None
    check_version(path, about["format_version"], FORMAT_VERSION)
    outputs = int(table["output"][-1].as_py()) + 1
    rows = table["row"].to_numpy()[::outputs]
    fields: dict[str, Any] = {}
    for name in (*NUMBERS, *LISTS):
        if not (column := table[name].combine_chunks()).null_count:
            shape = (len(rows), outputs, -1) if name in LISTS else (len(rows), outputs)
            fields[name] = np.array(column.flatten() if name in LISTS else column).reshape(shape)
    if "probabilities" in fields:
        fields = {"target": fields["target"][:, 0].astype(int), "probabilities": fields["probabilities"][:, 0]}
    return Predictions(rows, **fields, class_names=about["class_names"])
