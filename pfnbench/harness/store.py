"""Finished cells: one small JSON file each under cells/, and scores.csv, which gathers them."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from pfnbench.harness.plan import CELL_KEY, cell_id
from pfnbench.runs.folder import write_json
from pfnbench.tables.writing import restore_text, write_csv

FORMAT_VERSION = 1
LEADING_COLUMNS = [
    *("dataset", "kind", "fold", "method", "budget_s", "perturbation", "level", "status"),
    *("roc_auc", "accuracy", "log_loss", "r2", "rmse", "mae", "nll", "fit_s", "predict_s"),
]


def _check_version(version: int, path: Path) -> None:
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, newer than this release's {FORMAT_VERSION}. Upgrade pfnbench."
        )


def check_comparable(cells: pd.DataFrame, remedy: str) -> None:
    """One name must mean one thing throughout."""
    meanings = (
        (["dataset", "fold"], "setup_id", "data, folds, seed or threads"),
        (["method"], "method_id", "weights or settings"),
    )
    for names, identity, what in meanings:
        mixed = cells[cells.groupby(names)[identity].transform("nunique") > 1]
        if len(mixed):
            raise ValueError(f"Scores of {mixed[names[0]].iloc[0]!r} exist from other {what}. {remedy}")


class Store:
    def __init__(self, out: Path) -> None:
        self.out = out
        self.cells: dict[str, dict[str, Any]] = {}
        for path in sorted((out / "cells").glob("*.json")):
            try:
                cell = json.loads(path.read_text())
            except ValueError:
                raise ValueError(f"{path} is damaged. Delete it, and its cell will run again.") from None
            _check_version(cell["format_version"], path)
            self.cells[cell_id(cell)] = cell
        # scores.csv alone, as published or copied from another machine, is enough to carry on from.
        if (out / "scores.csv").exists():
            for row in read_scores([out]).to_dict("records"):
                self.cells.setdefault(cell_id(row), {name: value for name, value in row.items() if pd.notna(value)})

    def check(self, planned: Iterable[dict[str, Any]]) -> None:
        check_comparable(pd.DataFrame([*self.cells.values(), *planned]), f"Choose another out than {self.out}.")

    def adopt(self, planned: Iterable[dict[str, Any]], other: "Store") -> None:
        """Takes the planned cells that `other` finished with the same data, folds and method."""
        for cell in planned:
            theirs = other.cells.get(cell_id(cell), {})
            same = all(theirs.get(name) == cell[name] for name in ("setup_id", "method_id"))
            if same and theirs["status"] == "ok":
                self.cells.setdefault(cell_id(cell), theirs)

    def done(self, retry_failed: bool) -> set[str]:
        return {key for key, cell in self.cells.items() if not retry_failed or cell["status"] == "ok"}

    def add(self, cell: dict[str, Any]) -> None:
        cell = cell | {"format_version": FORMAT_VERSION}
        write_json(self.out / "cells" / f"{cell_id(cell)}.json", cell)
        self.cells[cell_id(cell)] = cell

    def write_scores(self) -> None:
        if self.cells:
            write_scores(pd.DataFrame(self.cells.values()), self.out)


def write_scores(scores: pd.DataFrame, out: Path) -> None:
    columns = LEADING_COLUMNS + [name for name in scores if name not in LEADING_COLUMNS]
    write_csv(scores.reindex(columns=columns).sort_values(CELL_KEY), out / "scores.csv", digits=10)


def read_scores(folders: Sequence[Path]) -> pd.DataFrame:
    """The scores of one or more evaluations, merged. A cell that ran twice counts once."""
    frames = []
    for folder in folders:
        path = folder if folder.is_file() else folder / "scores.csv"
        if not path.is_file():
            raise FileNotFoundError(f"No scores at {path}. Run `pfnbench evaluate out={folder}` first.")
        types = {"dataset": str, "method": str, "budget_s": float, "level": float}
        frame = pd.read_csv(path, dtype=types, keep_default_na=False, na_values=[""], low_memory=False)
        if absent := {*CELL_KEY, "format_version", "setup_id", "method_id"} - set(frame):
            raise ValueError(f"{path} is not a pfnbench scores file: it lacks {', '.join(sorted(absent))}.")
        _check_version(frame["format_version"].max(), path)
        frames.append(frame.apply(lambda column: column.map(restore_text) if column.dtype == object else column))
    scores = pd.concat(frames, ignore_index=True)
    check_comparable(scores, "These runs cannot share a report.")
    failed_last = scores.sort_values("status", key=lambda status: status != "ok", kind="stable")
    return failed_last.drop_duplicates(CELL_KEY).sort_index().reset_index(drop=True)
