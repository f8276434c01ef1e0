"""Each entry against the reference: paired differences, with Holm's correction."""

import numpy as np
import pandas as pd

from pfnbench.report import figures
from pfnbench.report.document import Items, Picture, Table
from pfnbench.report.statistics import Comparison, without_rounding
from pfnbench.report.uncertainty import SIGNIFICANCE, estimate, holm

P_HOLM = "p (Holm)"
UNDECIDED = "not told apart"


def _in_percent(comparison: Comparison) -> bool:
    """Tables differ in their units, and the largest would drown the rest."""
    return comparison.metric.has_units and len(comparison.raw) > 1


def difference_label(comparison: Comparison) -> str:
    return f"Δ {comparison.metric.ranked_label}{' (%)' if _in_percent(comparison) else ''}"


def differences(comparison: Comparison) -> pd.DataFrame:
    """A row for each entry but the reference. A difference is the entry's value minus the reference's."""
    reference, label, rows = comparison.view.reference, difference_label(comparison), {}
    if reference not in comparison.raw or comparison.raw.shape[1] < 2:
        return pd.DataFrame()
    sign = 1 if comparison.metric.best == "high" else -1
    for entry in comparison.raw.columns.drop(reference):
        pair = [comparison.seeds[name] for name in (entry, reference)]
        means = pd.concat([scores.mean(axis=1) for scores in pair], axis=1, ignore_index=True)
        # Differences that are only rounding become zero.
        tied = without_rounding(means)
        pair = [scores.sub(means[side], axis=0).add(tied[side], axis=0) for side, scores in enumerate(pair)]
        if _in_percent(comparison):
            pair = [100 * scores.div(means.abs().mean(axis=1).replace(0, 1), axis=0) for scores in pair]
        lead, ours, theirs = estimate(*pair), comparison.raw[entry], comparison.raw[reference]
        low, high = sorted([sign * lead.low, sign * lead.high])
        rows[entry] = {
            **{label: sign * lead.mean, f"{label} ±": lead.half_width, "95% low": low, "95% high": high},
            **{"wins": (ours > theirs).sum(), "ties": (ours == theirs).sum(), "losses": (ours < theirs).sum()},
            "p": lead.p,
        }
    table = pd.DataFrame.from_dict(rows, "index").rename_axis("method")
    table[P_HOLM] = holm(table["p"])
    verdicts = np.where(sign * table[label] > 0, "better", "worse")
    table["verdict"] = np.select([table[P_HOLM] < SIGNIFICANCE, table[P_HOLM].notna()], [verdicts, UNDECIDED], "")
    return table


def difference_caption(comparison: Comparison) -> str:
    unit = ", in percent of the pair's mean on each table" if _in_percent(comparison) else ""
    better = "above" if comparison.metric.best == "high" else "below"
    return f"Δ is the paired difference from {comparison.view.reference}{unit}; {better} zero is better."


def against_reference(comparison: Comparison, name: str) -> Items:
    if (table := differences(comparison)).empty:
        return []
    label = difference_label(comparison)
    caption = f"{comparison.kind.capitalize()}: {difference_caption(comparison)}"
    figure = figures.intervals(
        table[label], table["95% low"], table["95% high"], f"{label} from {comparison.view.reference}"
    )
    figure.axes[0].axvline(0, color="#333333", linewidth=1)
    details = f"{caption} Wins, ties and losses count tables. Holm's correction is over these rows."
    return [
        Table(f"{name}_reference", details, table, formats={P_HOLM: "p"}),
        Picture(f"{name}_reference", f"{caption} The bars are 95% intervals.", figure),
    ]
