"""Our scores beside those of Hollmann et al. (Nature, 2025): 10 official folds, baselines tuned for four hours.

published_scores.csv holds AUC and RMSE from a third party's transcription of their Supplementary Tables 1 and 2.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from pfnbench.report.document import Picture, Table
from pfnbench.report.statistics import HEADLINE, METRICS, Comparison, bootstrap_interval, normalise

# The copies of these that are in circulation differ from OpenML's.
OTHER_VERSIONS = ["MIP-2016-regression", "yprop_4_1"]
POST_HOC_ENSEMBLE = "TabPFN (PHE)"
OUR_NAMES = {
    "CatBoost": "catboost",
    "XGBoost": "xgboost",
    "LightGBM": "lightgbm",
    "RandomForest": "random_forest",
    "Linear": "linear",
    "SVM": "svm",
    "MLP": "mlp",
}
# A gap worth a look: in AUC, or as a share of the published RMSE.
FAR = {"classification": 0.03, "regression": 0.15}


def published_scores(kind: str) -> pd.DataFrame:
    """Tables × methods, signed so that higher is better."""
    scores = pd.read_csv(Path(__file__).with_name("published_scores.csv"), index_col="dataset")
    scores = scores[scores["kind"] == kind].drop(columns=["kind", POST_HOC_ENSEMBLE])
    return scores.drop(OTHER_VERSIONS, errors="ignore") * METRICS[HEADLINE[kind]][1]


def beside_published(comparison: Comparison, prefix: str = "") -> list[Table | Picture | str]:
    kind, theirs = comparison.kind, published_scores(comparison.kind)
    joined = comparison.raw.join(theirs.add_suffix(" (published)"), how="inner")
    if joined.empty:
        return [f"None of these {kind} tables has a published score."]
    scores = normalise(joined)
    low, high = zip(*(bootstrap_interval(scores[entry]) for entry in scores), strict=True)
    label = f"norm. {METRICS[HEADLINE[kind]][0]}"
    table = pd.DataFrame(
        {label: scores.mean(), "95% low": low, "95% high": high, "rank": joined.rank(axis=1, ascending=False).mean()}
    )
    caption = (
        f"{kind.capitalize()}, {len(joined)} tables, indicative only: published scores come from other folds, with "
        "baselines tuned for 4 hours (Hollmann et al., 2025). Normalised over the methods of this table."
    )
    table = table.sort_values(label, ascending=False).rename_axis("method")
    return [Table(f"{prefix}{kind}_published", caption, table, True), *_agreement(comparison, theirs, prefix)]


def _agreement(comparison: Comparison, theirs: pd.DataFrame, prefix: str) -> list[Table]:
    """A check on the harness: a baseline should land near its own published score."""
    kind, rows = comparison.kind, {}
    for entry, method in comparison.cells.groupby("entry")["method"].first().items():
        for name in (name for name, ours in OUR_NAMES.items() if ours == method):
            gaps = (comparison.raw[entry] - theirs[name]) / (1 if kind == "classification" else theirs[name].abs())
            gaps = gaps[np.isfinite(gaps)]
            far = gaps[gaps.abs() > FAR[kind]].sort_values()
            rows[entry] = {
                "median gap": gaps.median(),
                "far off": ", ".join(f"{table} {gap:+.2f}" for table, gap in far.items()),
            }
    unit = "AUC" if kind == "classification" else "share of RMSE"
    caption = f"Our baselines against their published scores, in {unit}; above zero, ours is better."
    return (
        [Table(f"{prefix}{kind}_agreement", caption, pd.DataFrame.from_dict(rows, "index").rename_axis("method"))]
        if rows
        else []
    )
