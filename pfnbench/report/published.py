"""Our scores beside those of Hollmann et al. (Nature, 2025): 10 official folds, baselines tuned for four hours.

published_scores.csv holds AUC and RMSE from a third party's transcription of their Supplementary Tables 1 and 2.
"""

from pathlib import Path

import pandas as pd

from pfnbench.report.document import Picture, Table
from pfnbench.report.statistics import HEADLINE, METRICS, Comparison, bootstrap_interval, normalise

# The copies of these that are in circulation differ from OpenML's.
OTHER_VERSIONS = ["MIP-2016-regression", "yprop_4_1"]
POST_HOC_ENSEMBLE = "TabPFN (PHE)"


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
    return [Table(f"{prefix}{kind}_published", caption, table, True)]
