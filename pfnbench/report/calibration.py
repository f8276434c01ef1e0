"""Calibration plots, from stored predictions."""

import numpy as np
import pandas as pd

from pfnbench.report import figures
from pfnbench.report.document import Items, Picture
from pfnbench.report.rescoring import predictions_of
from pfnbench.report.statistics import Comparison
from pfnbench.scoring import BUILT_IN, METRICS, Predictions
from pfnbench.scoring.metrics import confidence_bins

BINS = 10
# A bin with a smaller share of the rows is mostly noise.
SMALLEST_BIN = 0.01
INTERVAL_LEVELS = [*np.arange(1, 10) / 10, 0.95, 0.98]
COVERAGES = [METRICS[f"coverage(level={level})"] for level in INTERVAL_LEVELS]
# Past this many cells a sample of the folds is read, which keeps a large report quick.
MOST_CELLS = 1000


def _counts(predictions: Predictions) -> np.ndarray:
    if predictions.kind == "classification":
        return confidence_bins(predictions, BINS)
    return np.array([coverage(predictions) for coverage in COVERAGES])


def _curve(kind: str, counts: np.ndarray) -> pd.Series:
    if kind == "regression":
        return pd.Series(counts, INTERVAL_LEVELS)
    share, confidence, right = counts[:, counts[0] >= SMALLEST_BIN]
    return pd.Series(right / share, confidence / share)


def calibration_curves(cells: pd.DataFrame, kind: str) -> dict[str, pd.Series]:
    """For each entry with predictions, how often it was right at each stated probability. Tables weigh the same."""
    counts: dict[str, dict[str, list[np.ndarray]]] = {}
    for cell in cells.to_dict("records"):
        if predictions := predictions_of(cell):
            counts.setdefault(cell["entry"], {}).setdefault(cell["dataset"], []).append(_counts(predictions))
    return {
        entry: _curve(kind, np.mean([np.mean(folds, 0) for folds in tables.values()], 0))
        for entry, tables in counts.items()
    }


def calibration(comparison: Comparison, prefix: str = "") -> Items:
    kind, cells = comparison.kind, comparison.cells
    if "source" not in cells:
        return []
    cells = cells[cells["accuracy" if kind == "classification" else "coverage"].notna()]
    folds = cells.groupby(["dataset", "fold"]).ngroup()
    total = folds.nunique()
    kept = min(total, max(1, total * MOST_CELLS // max(1, len(cells))))
    lines = calibration_curves(cells[folds.isin(np.random.default_rng(0).permutation(total)[:kept])], kind)
    if not lines:
        return []
    if kind == "classification":
        axes = ("probability of the predicted class", BUILT_IN["accuracy"].label)
        caption = (
            f"Calibration, in {BINS} bins of probability; those with under {SMALLEST_BIN:.0%} of the rows are left out."
        )
    else:
        axes, caption = ("level of the central interval", "share of the targets inside"), "Calibration of intervals."
    figure = figures.curves({"": lines}, *axes)
    figure.axes[0].axline((1, 1), slope=1, color="#999999", linewidth=1, zorder=0)
    sample = f" From {kept} of the {total} folds, drawn at random." if kept < total else ""
    caption += f" Below the diagonal, a method is overconfident. Each table weighs the same.{sample}"
    return [Picture(f"{prefix}{kind}_calibration", caption, figure)]
