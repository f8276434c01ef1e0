"""Our scores beside those of Hollmann et al. (Nature, 2025): 10 official folds, baselines tuned for four hours.

published_scores.csv holds AUC and RMSE from a third party's transcription of their Supplementary Tables 1 and 2.
"""

from pathlib import Path

import pandas as pd

from pfnbench.report.document import Items, Table
from pfnbench.report.statistics import HEADLINE, Comparison, normalise, per_dataset, without_rounding
from pfnbench.report.uncertainty import bootstrap_interval
from pfnbench.scoring import BUILT_IN
from pfnbench.scoring.registry import merit

# The copies of these that are in circulation differ from OpenML's.
OTHER_VERSIONS = ["MIP-2016-regression", "yprop_4_1"]
POST_HOC_ENSEMBLE = "TabPFN (PHE)"


def published_scores(kind: str) -> pd.DataFrame:
    """Tables × methods, signed so that higher is better."""
    scores = pd.read_csv(Path(__file__).with_name("published_scores.csv"), index_col="dataset")
    scores = scores[scores["kind"] == kind].drop(columns=["kind", POST_HOC_ENSEMBLE])
    return merit(scores.drop(OTHER_VERSIONS, errors="ignore"), BUILT_IN[HEADLINE[kind]].best)


def _folds(cells: pd.DataFrame) -> str:
    if not (cells["published_folds"] == "tabpfn_paper").all():
        return "ours come from other folds"
    return (
        f"ours are on {cells['fold'].nunique()} of them, which for a mirror are recomputed, and are the same only "
        "where its rows are in OpenML's order"
    )


def beside_published(comparison: Comparison, prefix: str = "") -> Items:
    """On AUC and RMSE, whichever metric the comparison has, since only those were published."""
    kind, cells = comparison.kind, comparison.cells
    ours = per_dataset(cells, HEADLINE[kind])
    joined = without_rounding(ours.join(published_scores(kind).add_suffix(" (published)"), how="inner"))
    if joined.empty:
        return [f"None of these {kind} tables has a published score."]
    scores, label = normalise(joined), f"norm. {BUILT_IN[HEADLINE[kind]].label}"
    low, high = (
        pd.Series(end, scores.columns) for end in zip(*map(bootstrap_interval, scores.T.to_numpy()), strict=True)
    )
    table = pd.DataFrame({label: scores.mean(), f"{label} ±": (high - low) / 2, "95% low": low, "95% high": high})
    table["rank"] = joined.rank(axis=1, ascending=False).mean()
    caption = (
        f"{kind.capitalize()}, {len(joined)} tables, indicative only. Published scores (Hollmann et al., 2025) are on "
        f"OpenML's 10 folds, with baselines tuned for 4 hours; {_folds(cells[cells['dataset'].isin(joined.index)])}. "
        "Normalised over these rows; ± is half the width of a 95% interval."
    )
    table = table.sort_values(label, ascending=False).rename_axis("method")
    best: dict = {label: "high", "rank": "low"}
    return [Table(f"{prefix}{kind}_published", caption, table, True, best, csv_only=["95% low", "95% high"])]
