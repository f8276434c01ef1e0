"""A check on the harness: a baseline should land near its own published score."""

import numpy as np
import pandas as pd

from pfnbench.report.document import Table
from pfnbench.report.published import published_scores
from pfnbench.report.statistics import HEADLINE, Comparison, per_dataset

PUBLISHED_NAMES = {
    "catboost": "CatBoost",
    "xgboost": "XGBoost",
    "lightgbm": "LightGBM",
    "random_forest": "RandomForest",
    "linear": "Linear",
    "svm": "SVM",
    "mlp": "MLP",
}
# A gap worth a look: in AUC, or as a share of the published RMSE.
FAR = {"classification": 0.03, "regression": 0.15}
UNITS = {"classification": "AUC", "regression": "shares of the published RMSE"}


def gaps(cells: pd.DataFrame, kind: str) -> pd.DataFrame:
    """A row for each baseline's entry and table that has a published score. Above zero, ours is better."""
    cells, theirs = cells[(cells["kind"] == kind) & cells["method"].isin(PUBLISHED_NAMES)], published_scores(kind)
    rows = []
    for (method, entry), own in cells.groupby(["method", "entry"]):
        published = theirs[PUBLISHED_NAMES[method]]
        gap = per_dataset(own, HEADLINE[kind])[entry] - published
        gap = gap / published.abs() if kind == "regression" else gap
        rows += [(table, method, entry, value) for table, value in gap[np.isfinite(gap)].items()]
    frame = pd.DataFrame(rows, columns=["table", "method", "entry", "gap"]).astype({"gap": float})
    return frame.assign(far=frame["gap"].abs() > FAR[kind])


def agreement(comparison: Comparison, prefix: str = "") -> list[Table]:
    kind, rows = comparison.kind, {}
    for entry, own in gaps(comparison.cells, kind).groupby("entry"):
        far = own[own["far"]].set_index("table")["gap"].sort_values()
        rows[entry] = {
            "median gap": own["gap"].median(),
            "far off": ", ".join(f"{table} {gap:+.2f}" for table, gap in far.items()),
        }
    caption = f"Our baselines against their published scores, in {UNITS[kind]}; above zero, ours is better."
    table = pd.DataFrame.from_dict(rows, "index").rename_axis("method")
    return [Table(f"{prefix}{kind}_agreement", caption, table)] if rows else []


def far_tables(cells: pd.DataFrame) -> dict[str, list[str]]:
    """For each baseline, the tables on which it is far off, tuned or not."""
    found = pd.concat(gaps(cells, kind) for kind in HEADLINE)
    return {str(method): sorted(set(own["table"])) for method, own in found[found["far"]].groupby("method")}


def causes(cells: pd.DataFrame, every_fold: pd.DataFrame, kind: str) -> list[Table]:
    """Splits each far gap into what the choice of folds explains, what tuning does, and the rest.

    `cells` are default and tuned on a few folds. `every_fold` has the defaults on all folds of the far tables.
    """
    searched = cells["tune_s"] > 0
    tuned, default = cells[searched & (cells["budget_s"] == cells["budget_s"].max())], cells[~searched]
    before_tuning = default.merge(tuned[["dataset", "fold", "method"]])
    parts = {"default": default, "tuned": tuned, "before": before_tuning, "default, all folds": every_fold}
    table = pd.DataFrame({name: gaps(part, kind).set_index(["table", "method"])["gap"] for name, part in parts.items()})
    table = table.astype(float).dropna(subset="default, all folds")
    if table.empty:
        return []
    untuned = table["default, all folds"]
    table["left"] = (table["tuned"] - table.pop("before")).fillna(0) + untuned
    table["cause"] = np.select(
        [
            table["left"] > FAR[kind],
            (table["left"] < -FAR[kind]) & table["tuned"].isna(),
            table["left"] < -FAR[kind],
            untuned.abs() > FAR[kind],
        ],
        ["ours is better", "behind, and not tuned here", "behind after tuning", "tuning"],
        "folds",
    )
    caption = (
        f"{kind.capitalize()}: every gap beyond {FAR[kind]}, in {UNITS[kind]}; above zero, ours is better. "
        "'Left' is the gap on all folds, plus what tuning gained on the first few."
    )
    return [Table(f"{kind}_far_off", caption, table.dropna(axis=1, how="all"))]
