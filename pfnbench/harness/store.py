"""An evaluation's folder.

| file | holds |
|---|---|
| `cells/ID.json` | one finished cell, with its scores |
| `predictions/ID.parquet` | its predictions |
| `scores.csv` | all cells; it is enough to report on and to carry on from |
| `scores.csv.gz` | the same, in a folder where someone has compressed it; it then stays compressed |
| `pending.json` | the cells that were planned and have not finished |
| `evaluations.json` | the settings, notes and hardware of each launch |
"""

import gzip
import hashlib
import io
import json
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from pfnbench.formats import check_version
from pfnbench.runs.folder import read_json, write_atomically, write_json
from pfnbench.scoring import BUILT_IN, Metric, Predictions, scores_of
from pfnbench.scoring.parquet import read_predictions, write_predictions
from pfnbench.tables.writing import restore_text, write_csv

# Version 2 added `suite`, `repeat`, `level_name`, the floors of failed cells, and predictions.
FORMAT_VERSION = 2
CELL_KEY = ["dataset", "fold", "method", "budget_s", "candidate_limit", "perturbation", "level", "repeat"]
REQUIRED = [*CELL_KEY[:-1], "kind", "status", "format_version", "setup_id", "method_id"]
LEADING_COLUMNS = [
    *("dataset", "kind", "fold", "method", "budget_s", "perturbation", "level", "status"),
    *("roc_auc", "accuracy", "log_loss", "r2", "rmse", "mae", "nll", "fit_s", "predict_s"),
]
# The column FLOOR + metric holds, for a failed cell, the score of the mean baseline on its fold.
FLOOR = "floor_"
Cell = dict[str, Any]


def digest(value: Any) -> str:
    """Starts with a letter, so that no reader takes it for a number."""
    return "h" + hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:15]


def cell_id(cell: Mapping[str, Any]) -> str:
    """The first repeat has the id that format 1 gave it."""
    return digest([cell[name] for name in CELL_KEY if name != "repeat" or cell.get("repeat")])


def cell_ids(scores: pd.DataFrame) -> list[str]:
    return [cell_id(cell) for cell in scores[CELL_KEY].to_dict("records")]


def predictions_path(out: Path, cell: Mapping[str, Any]) -> Path:
    """A failed cell keeps the mean baseline's predictions, under a name that Parquet's folder readers skip."""
    return out / "predictions" / f"{'' if cell['status'] == 'ok' else '_'}{cell_id(cell)}.parquet"


def scores_for(cell: Mapping[str, Any], predictions: Predictions, metrics: Iterable[Metric]) -> dict[str, float]:
    """A finished cell's scores, or a failed cell's floors."""
    prefix = "" if cell["status"] == "ok" else FLOOR
    return {prefix + name: score for name, score in scores_of(predictions, metrics).items()}


def read_history(out: Path) -> list[dict[str, Any]]:
    path = out / "evaluations.json"
    return read_json(path, "Restore it or delete it: it holds no scores.") if path.is_file() else []


def _migrated(cells: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Cells of any format version, with today's columns."""
    check_version(path, cells["format_version"].max(), FORMAT_VERSION)
    cells = cells.reindex(columns=cells.columns.union(["suite", "repeat"], sort=False))
    return cells.assign(suite=cells["suite"].astype(object).fillna(""), repeat=cells["repeat"].fillna(0).astype(int))


def scores_path(out: Path) -> Path:
    plain, compressed = out / "scores.csv", out / "scores.csv.gz"
    return compressed if compressed.is_file() and not plain.is_file() else plain


def _damaged(path: Path) -> ValueError:
    return ValueError(f"{path} is damaged or cut short. Restore it, or delete it if cells/ lies beside it.")


def _csv_content(path: Path) -> bytes:
    try:
        return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise _damaged(path) from None


def scores_checksum(out: Path) -> str:
    """The same whether or not the scores are compressed."""
    return hashlib.sha256(_csv_content(scores_path(out))).hexdigest()[:16]


def compress_scores(out: Path) -> None:
    if (plain := out / "scores.csv").is_file():
        write_atomically(out / "scores.csv.gz", gzip.compress(plain.read_bytes(), mtime=0))
        plain.unlink()


def _read_csv(path: Path) -> pd.DataFrame:
    content, damaged = _csv_content(path), _damaged(path)
    if not content.endswith(b"\n"):
        raise damaged
    types = {"dataset": str, "method": str, "suite": str, "budget_s": float, "level": float}
    try:
        frame = pd.read_csv(io.BytesIO(content), dtype=types, keep_default_na=False, na_values=[""], low_memory=False)
    except ValueError:
        raise damaged from None
    if absent := set(REQUIRED) - set(frame):
        raise ValueError(f"{path} is not a pfnbench scores file: it lacks {', '.join(sorted(absent))}.")
    counts = frame[["fold", "candidate_limit", "format_version"]]
    if frame[REQUIRED].isna().any(axis=None) or not all(map(pd.api.types.is_numeric_dtype, counts.dtypes)):
        raise damaged
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        frame[name] = frame[name].map(restore_text)
    return _migrated(frame, path)


def _read_cell(path: Path) -> Cell:
    remedy = "Delete it, and its cell will run again."
    cell = read_json(path, remedy)
    if not isinstance(cell, dict) or set(REQUIRED) - set(cell):
        raise ValueError(f"{path} is damaged. {remedy}")
    return cell


def read_store(path: Path) -> pd.DataFrame:
    """The cells of a scores file; or of a folder, with those that finished after its scores.csv was written."""
    if path.is_file():
        return _read_csv(path)
    frames = [_read_csv(scores_path(path))] if scores_path(path).is_file() else []
    files = sorted((path / "cells").glob("*.json"))
    if frames and files:
        gathered = set(cell_ids(frames[0][frames[0]["status"] == "ok"]))
        files = [file for file in files if file.stem not in gathered]
    if files:
        frames.append(_migrated(pd.DataFrame(map(_read_cell, files)), path / "cells"))
    if not frames:
        return pd.DataFrame(columns=[*REQUIRED, "repeat", "suite"])
    return pd.concat(frames, ignore_index=True).drop_duplicates(CELL_KEY, keep="last").reset_index(drop=True)


def check_comparable(cells: pd.DataFrame, remedy: str) -> None:
    """One name must mean one thing throughout."""
    meanings = (
        (["dataset", "fold", "repeat"], "setup_id", "data, folds, seed or threads"),
        (["method"], "method_id", "weights, settings or code"),
    )
    for names, identity, what in meanings:
        mixed = cells[cells.groupby(names)[identity].transform("nunique") > 1]
        if len(mixed):
            raise ValueError(f"Scores of {mixed[names[0]].iloc[0]!r} exist from other {what}. {remedy}")


def merge_scores(frames: Sequence[pd.DataFrame], remedy: str = "These runs cannot share a report.") -> pd.DataFrame:
    """A cell that ran twice counts once: the first time that it finished."""
    scores = pd.concat([frame for frame in frames if len(frame)] or frames, ignore_index=True)
    check_comparable(scores, remedy)
    failed_last = scores.sort_values("status", key=lambda status: status != "ok", kind="stable")
    return failed_last.drop_duplicates(CELL_KEY).sort_index().reset_index(drop=True)


def read_scores(folders: Sequence[Path]) -> pd.DataFrame:
    """The cells of one or more evaluations, merged: one row a cell."""
    frames = [read_store(folder) for folder in folders]
    for folder, frame in zip(folders, frames, strict=True):
        if frame.empty:
            raise FileNotFoundError(f"No scores at {folder}. Run `pfnbench evaluate out={folder}` first.")
    return merge_scores(frames)


def write_scores(scores: pd.DataFrame, out: Path) -> None:
    columns = LEADING_COLUMNS + [name for name in scores if name not in LEADING_COLUMNS]
    was_compressed = scores_path(out).suffix == ".gz"
    write_csv(scores.reindex(columns=columns).sort_values(CELL_KEY), out / "scores.csv", digits=10)
    if was_compressed:
        compress_scores(out)


def copy_predictions(cell: Mapping[str, Any], source: Path, out: Path) -> None:
    if (path := predictions_path(source, cell)).is_file():
        write_atomically(predictions_path(out, cell), path.read_bytes())


def read_pending(out: Path) -> dict[str, str]:
    """The method of each cell that was planned, by its id. After a kill, some of them will have finished."""
    path = out / "pending.json"
    return read_json(path, "Delete it: it only lists unfinished cells.") if path.is_file() else {}


class Store:
    """Adds cells to a folder. The caller holds the folder's lock."""

    def __init__(self, out: Path) -> None:
        self.out = out
        self.cells: dict[str, Cell] = {
            cell_id(row): {name: value for name, value in row.items() if pd.notna(value)}
            for row in read_store(out).to_dict("records")
        }
        self._adopted: dict[str, Path] = {}

    def check(self, planned: Iterable[Cell]) -> None:
        cells = pd.DataFrame({"repeat": 0} | cell for cell in (*self.cells.values(), *planned))
        check_comparable(cells, f"Choose another out than {self.out}.")

    def expect(self, planned: Iterable[Cell]) -> None:
        """Records what is about to run, so that a report can count what a kill left out."""
        self._write_pending(read_pending(self.out) | {cell_id(cell): cell["method"] for cell in planned})

    def _write_pending(self, planned: dict[str, str]) -> None:
        if pending := {key: method for key, method in planned.items() if key not in self.cells}:
            write_json(self.out / "pending.json", pending)
        else:
            (self.out / "pending.json").unlink(missing_ok=True)

    def adopt(self, planned: Iterable[Cell], other: "Store") -> None:
        """Takes the planned cells that `other` finished with the same data, folds and method."""
        for cell in planned:
            theirs = other.cells.get(key := cell_id(cell), {})
            same = all(theirs.get(name) == cell[name] for name in ("setup_id", "method_id"))
            if same and theirs["status"] == "ok" and key not in self.cells:
                self.cells[key], self._adopted[key] = theirs | cell, other.out

    def done(self, retry_failed: bool) -> set[str]:
        return {key for key, cell in self.cells.items() if not retry_failed or cell["status"] == "ok"}

    def predictions(self, cell: Cell) -> Predictions | None:
        """None for a cell that has only its scores."""
        path = predictions_path(self._adopted.get(cell_id(cell), self.out), cell)
        return read_predictions(path) if path.is_file() else None

    def add(self, cell: Cell) -> None:
        """Keeps the cell's `predictions`, if it has any, and the scores that follow from them."""
        cell = {"suite": "", "repeat": 0} | cell | {"format_version": FORMAT_VERSION}
        predictions: Any = cell.pop("predictions", None)
        # The predictions come first, so that no finished cell is ever without them.
        if predictions is not None:
            write_predictions(predictions, cell, predictions_path(self.out, cell))
            cell |= scores_for(cell, predictions, BUILT_IN.values())
        write_json(self.out / "cells" / f"{cell_id(cell)}.json", cell)
        self.cells[cell_id(cell)] = cell

    def drop(self, methods: Collection[str]) -> None:
        """Deletes these methods' cells and predictions, so that a new version can be scored under the same name."""
        for key, cell in list(self.cells.items()):
            if cell["method"] in methods:
                (self.out / "cells" / f"{key}.json").unlink(missing_ok=True)
                predictions_path(self.out, cell).unlink(missing_ok=True)
                del self.cells[key]
        self._write_pending({key: name for key, name in read_pending(self.out).items() if name not in methods})
        if not self.cells:
            for name in ("scores.csv", "scores.csv.gz"):
                (self.out / name).unlink(missing_ok=True)
        self.write_scores()

    def write_scores(self) -> None:
        while self._adopted:
            key, source = self._adopted.popitem()
            copy_predictions(self.cells[key], source, self.out)
        if self.cells:
            write_scores(pd.DataFrame(self.cells.values()), self.out)
        self._write_pending(read_pending(self.out))
