"""What a report opens with: its finding, and one table across suites, kinds of task and perturbations."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pfnbench.report.differences import P_HOLM, UNDECIDED, differences
from pfnbench.report.document import Items, Table
from pfnbench.report.failures import filled
from pfnbench.report.sections import count, scope
from pfnbench.report.statistics import HEADLINE, Comparison, View, comparisons, pooled
from pfnbench.report.tables import SMALLEST_P, show_p
from pfnbench.report.uncertainty import SIGNIFICANCE, estimate, holm

ALL = "all tables"
# A summary with more conditions shows only the clean ones. The robustness tables have the rest.
MOST_COLUMNS = 8


@dataclass(frozen=True)
class Condition:
    """One kind of task of one suite, clean or at one level of a perturbation."""

    suite: str
    perturbation: str
    level: float
    comparison: Comparison

    @property
    def damage(self) -> str:
        return "" if self.perturbation == "none" else f"{self.perturbation} {self.level:g}"


def conditions(cells: pd.DataFrame, view: View) -> list[Condition]:
    found = [
        Condition(suite, perturbation, level, comparison)
        for (suite, perturbation, level), own in cells.groupby(["suite", "perturbation", "level"])
        for comparison in comparisons(own, view, perturbation, level)
    ]
    return sorted(found, key=lambda one: (one.suite, one.comparison.kind, bool(one.damage)))


def _p(p: float) -> str:
    return f"p {'= ' if p >= SMALLEST_P else ''}{show_p(p)}"


def _leader(comparison: Comparison) -> str:
    metric, cells, (first, *others) = comparison.metric, comparison.cells, comparison.raw.columns
    if len(comparison.raw) == 1:
        measure, shown = metric.label, filled(cells, metric).groupby(cells["entry"]).mean().map("{:.4g}".format)
    else:
        measure, shown = f"normalised {metric.label}", comparison.normalised.mean().map("{:.3f}".format)
    if not others:
        return f"{first} is the only method compared" + (
            f"; its {measure} is {shown[first]}." if len(comparison.raw) == 1 else "."
        )
    lead = comparison.score(first, others[0])
    if abs(lead.mean) < 1e-9:
        return f"{first} and {others[0]} tie for the best {measure}, {shown[first]}."
    text = f"{first} has the best {measure}, {shown[first]}, ahead of {others[0]} with {shown[others[0]]}."
    if comparison.view.reference in comparison.raw:
        return text
    if np.isnan(lead.p):
        return f"{text} One table allows no test."
    return f"{text} The lead {'is significant' if lead.p < SIGNIFICANCE else 'could be chance'} ({_p(lead.p)})."


def _verdicts(comparison: Comparison) -> str:
    if (table := differences(comparison)).empty or table[P_HOLM].isna().all():
        return ""
    reference = comparison.view.reference
    openings = {"better": "Better than", "worse": "Worse than", UNDECIDED: "Not told apart from"}
    sentences = [
        f" {opening} {reference}: {', '.join(f'{entry} ({_p(p)})' for entry, p in own[P_HOLM].items())}."
        for verdict, opening in openings.items()
        if len(own := table[table["verdict"] == verdict])
    ]
    return "".join(sentences) + " The p-values have Holm's correction." * (len(table) > 1)


def finding(comparison: Comparison, suite: str = "") -> str:
    subject = f"{suite}, {comparison.kind}" if suite else comparison.kind.capitalize()
    return f"{subject} ({scope(comparison)}): {_leader(comparison)}{_verdicts(comparison)}"


def gaps_in(cells: pd.DataFrame, view: View, compared: Sequence[Comparison]) -> list[str]:
    """Why a kind of task has no comparison, or an entry no place in it. `cells` are those of one suite."""
    notes = []
    for kind in HEADLINE:
        own = pooled(cells[(cells["kind"] == kind) & (cells["perturbation"] == "none")], view)
        comparison, metric = next((one for one in compared if one.kind == kind), None), view.ranking(kind)[0]
        finished = own[own["status"] == "ok"]
        lacking = "it needs stored predictions" + (f" with {metric.needs}" if metric.needs else "")
        if comparison and (absent := sorted(set(finished["entry"]) - set(comparison.raw))):
            notes.append(
                f"No {metric.label} for {', '.join(absent)}, which the {kind} comparison leaves out: {lacking}."
            )
        elif comparison or own.empty:
            continue
        elif finished.empty:
            notes.append(f"No {kind} cell finished. The first says: {own['status'].iloc[0]}.")
        elif finished[metric.name].isna().all():
            cause = "each test fold holds a single class" if metric.name == "roc_auc" else lacking
            notes.append(f"No {kind} cell has a score by {metric.label}: {cause}. Choose another --metric.")
        else:
            tables = own[~own["unsupported"]].groupby("entry")["dataset"].nunique()
            ran = ", ".join(f"{entry} has {count(number, 'table')}" for entry, number in tables.items())
            notes.append(f"The methods have no {kind} table and fold in common ({ran}). Choose some with --pool.")
    return notes


def summary(found: Sequence[Condition], view: View) -> Items:
    """A row for each entry, and a column for each condition; of a perturbation, only the highest level."""
    shown = list({(one.suite, one.comparison.kind, one.perturbation): one for one in found}.values())
    shown = shown if len(shown) <= MOST_COLUMNS else [one for one in shown if not one.damage]
    several_suites = len({one.suite for one in shown}) > 1
    if len(shown) < 2 or not (several_suites or view.reference):
        return []
    columns: dict[str, pd.Series] = {}
    for one in shown:
        suite, comparison = one.suite if several_suites else "", one.comparison
        title = ", ".join(filter(None, [suite, f"norm. {comparison.metric.label}", one.damage]))
        scores = pd.Series({entry: comparison.score(entry) for entry in comparison.raw})
        columns |= {
            title: scores.map(lambda score: score.mean),
            f"{title} ±": scores.map(lambda score: score.half_width),
        }
    table = pd.DataFrame(columns).rename_axis("method")
    best: dict = dict.fromkeys((*list(columns)[::2], ALL), "high")
    caption = (
        "Scores from 0, the worst in the column on a table, to 1, the best; ± is half the width of a 95% interval."
    )
    # A table counts once, with its mean over the clean and the perturbed conditions.
    stacked = pd.concat([one.comparison.normalised_seeds for one in shown], keys=[one.suite for one in shown])
    seeds, everywhere = stacked.dropna(axis=1).groupby(level=[0, 1]).mean(), table.iloc[:, ::2].dropna().index
    overall = {entry: estimate(seeds[entry]) for entry in everywhere if entry in seeds}
    if overall:
        table[ALL] = pd.Series({entry: score.mean for entry, score in overall.items()})
        table[f"{ALL} ±"] = pd.Series({entry: score.half_width for entry, score in overall.items()})
        table = table.sort_values(ALL, ascending=False)
        caption += f" Over all {len(seeds)} tables, each counts once."
    if view.reference in overall and len(overall) > 1:
        leads = {entry: estimate(seeds[entry], seeds[view.reference]) for entry in overall if entry != view.reference}
        table["Δ"] = pd.Series({entry: lead.mean for entry, lead in leads.items()})
        table["Δ ±"] = pd.Series({entry: lead.half_width for entry, lead in leads.items()})
        table[P_HOLM] = holm(pd.Series({entry: lead.p for entry, lead in leads.items()}))
        caption += f" Δ is the paired difference from {view.reference} over them; above zero is better."
    return [Table("summary", caption, table, True, best, formats=dict.fromkeys(table, ".3f") | {P_HOLM: "p"})]
