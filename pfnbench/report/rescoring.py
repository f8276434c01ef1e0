"""New scores from stored predictions: further metrics, and blends."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pfnbench.harness.store import CELL_KEY, predictions_path, scores_for
from pfnbench.report.entries import find_entry, setting_columns
from pfnbench.report.failures import SPLIT
from pfnbench.scoring import BUILT_IN, Metric, Predictions, blend
from pfnbench.scoring.parquet import read_predictions

TIMES = ("fit_s", "predict_s", "tune_s", "seconds")


def predictions_of(cell: Mapping[str, Any]) -> Predictions | None:
    """None for a cell that has only its scores."""
    if isinstance(parts := cell.get("blended"), tuple):
        first, second = map(predictions_of, parts)
        return blend(first, second) if first and second else None
    path = predictions_path(cell["source"], cell)
    return read_predictions(path) if path.is_file() else None


def _scores(cell: Mapping[str, Any], predictions: Predictions, metric: Metric) -> dict[str, float]:
    try:
        return scores_for(cell, predictions, [metric])
    except Exception as error:
        where = f"{cell['method']}, {cell['dataset']}, fold {cell['fold']}"
        raise ValueError(f"The metric {metric.name} failed on {where}: {type(error).__name__}: {error}") from error


def is_stored(metric: Metric) -> bool:
    """Every cell is stored with the built-in metrics at their default settings."""
    return metric.name in BUILT_IN and metric.function.func is BUILT_IN[metric.name].function.func  # type: ignore[attr-defined]


def with_metrics(scores: pd.DataFrame, metrics: Sequence[Metric]) -> pd.DataFrame:
    """Adds a column for each metric that is not stored. It is computed each time, since its code may have changed."""
    new = [metric for metric in metrics if not is_stored(metric)]
    cells = scores.loc[scores["kind"].isin([metric.kind for metric in new]), [*CELL_KEY, "status", "source"]]
    rows = {}
    for place, cell in zip(cells.index, cells.to_dict("records"), strict=True):
        if predictions := predictions_of(cell):
            rows[place] = {name: score for one in new for name, score in _scores(cell, predictions, one).items()}
    found = pd.DataFrame(list(rows.values()), list(rows), dtype=float)
    return scores.drop(columns=[*found, *(metric.name for metric in new)], errors="ignore").join(found)


def blend_members(cells: pd.DataFrame, text: str) -> tuple[str, str]:
    """A method's own name may hold a plus sign, so each is tried as the divide."""
    problem = ValueError(f"A blend is written A+B; got {text!r}.")
    for place in (place for place, character in enumerate(text) if character == "+"):
        try:
            return find_entry(cells, text[:place]), find_entry(cells, text[place + 1 :])
        except ValueError as error:
            problem = error
    raise problem


def blend_names(first: str, second: str) -> dict[str, Any]:
    names = dict.fromkeys(["method", "run", "group", "name", "entry"], f"{first} + {second}")
    return {**names, "budget": "", "is_blend": True}


def _blended(first: dict[str, Any], second: dict[str, Any], metrics: Sequence[Metric]) -> dict[str, Any] | None:
    """A blend fails where either of its methods does, and takes the time of both."""
    cell = next((member for member in (first, second) if member["status"] != "ok"), first)
    cell = cell | {name: first[name] + second[name] for name in TIMES}
    if cell["status"] == "ok":
        cell |= {"blended": (first, second)} | {metric.name: np.nan for metric in metrics}
        if not (predictions := predictions_of(cell)):
            return None
        cell |= {name: score for metric in metrics for name, score in _scores(cell, predictions, metric).items()}
    seed, run = second["seed"] if second["is_repeated"] else first["seed"], f"{first['run']} + {second['run']}"
    names = blend_names(first["entry"], second["entry"]) | {"method": run, "run": run}
    return cell | names | {"seed": seed, "tune_s": 0.0, "budget_s": 0.0, "candidates": np.nan}


def with_blends(cells: pd.DataFrame, blends: Sequence[str], metrics: Sequence[Metric]) -> pd.DataFrame:
    """Adds an entry for each `A+B`. Two groups are blended seed by seed."""
    parts, every_metric = [cells.assign(is_blend=False)], [*BUILT_IN.values(), *metrics]
    for text in dict.fromkeys(blends):
        members = [cells[cells["entry"] == entry] for entry in blend_members(cells, text)]
        members = [
            own.drop(columns=setting_columns(own.columns)).assign(is_repeated=own["seed"].nunique() > 1)
            for own in members
        ]
        keys = ["suite", *SPLIT, *(["seed"] if all(own["is_repeated"].all() for own in members) else [])]
        pairs = pd.merge(*(own[keys].reset_index() for own in members), on=keys)
        first, second = (own.to_dict("index") for own in members)
        rows = (
            _blended(first[a], second[b], every_metric) for a, b in zip(pairs["index_x"], pairs["index_y"], strict=True)
        )
        blended = pd.DataFrame([row for row in rows if row])
        if blended.empty or not (blended["status"] == "ok").any():
            raise ValueError(f"The blend {text} needs stored predictions of both methods on the same folds.")
        parts.append(blended.drop(columns="is_repeated").dropna(axis=1, how="all"))
    return pd.concat(parts, ignore_index=True)
