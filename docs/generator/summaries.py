"""Tables, sentences and figures that only the docs have, computed from the scores in results/."""

import textwrap
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
import pandas as pd

from docs.generator.results import Figure, cells_of, drawn, frame
from pfnbench.report import figures
from pfnbench.report.agreement import gaps
from pfnbench.report.document import Picture, Table
from pfnbench.report.overview import finding
from pfnbench.report.published import beside_published
from pfnbench.report.robustness import UNITLESS, changes_under_damage
from pfnbench.report.statistics import HEADLINE, Comparison, comparisons, over_seeds, per_dataset
from pfnbench.report.tabarena import SHARE
from pfnbench.scoring import BUILT_IN

__all__ = [
    "beside_the_paper",
    "calibration_summary",
    "causes_of_gaps",
    "findings",
    "gaps_to_published",
    "kl_by_dimensions",
    "leads_of_variants",
    "losses_by_table",
    "losses_to_damage",
    "paper_standing",
    "standings",
    "standings_figure",
    "stress_summary",
    "tabarena_standing",
    "tabarena_table",
]

OURS = "kernel"


def _paragraph(text: str, indent: str = "") -> str:
    return textwrap.fill(text, 120, subsequent_indent=indent, break_on_hyphens=False)


def _listed(names: Iterable[str]) -> str:
    *others, last = list(names) or ["none"]
    return f"{', '.join(others)} and {last}" if others else last


def _markdown(values: pd.DataFrame, form: str = ".3f", **options: object) -> str:
    return Table("", "", values, formats=dict.fromkeys(values, form), **options).markdown(with_caption=False)


@cache
def _compared(result: str, prefix: str = "") -> list[Comparison]:
    return comparisons(cells_of(result, prefix))


@cache
def _scores(result: str, prefix: str) -> dict[str, pd.DataFrame]:
    """For each kind of task, under a title: every entry's normalised score and its interval."""
    found = {}
    for one in _compared(result, prefix):
        estimates = {entry: one.score(entry) for entry in one.raw}
        rows = {entry: (score.mean, score.low, score.high, score.half_width) for entry, score in estimates.items()}
        title = f"normalised {one.metric.label}, {len(one.raw)} {one.kind} tables"
        found[title] = pd.DataFrame.from_dict(rows, "index", columns=["mean", "low", "high", "margin"])
    return found


def _side_by_side(columns: dict[str, pd.DataFrame], only: Sequence[str] = ()) -> str:
    """Each title's `mean` and `margin`, with the best methods first."""
    means = pd.DataFrame({title: own["mean"] for title, own in columns.items()})
    values = means.join(pd.DataFrame({f"{title} ±": own["margin"] for title, own in columns.items()}))
    order = means.mean(axis=1).sort_values(ascending=False, kind="stable").index
    shown = values.loc[[entry for entry in order if not only or entry in only]].rename_axis("method")
    return _markdown(shown, best=dict.fromkeys(columns, "high"))


def standings(result: str, prefix: str = "") -> str:
    return _side_by_side(_scores(result, prefix))


def findings(result: str, prefix: str = "") -> str:
    """Who leads in each kind of task, and whether the lead could be chance."""
    return "\n".join(_paragraph(f"- {finding(one)}", "  ") for one in _compared(result, prefix))


def standings_figure(result: str, prefix: str, description: str) -> Figure:
    """PFNs beside baselines, each baseline at its largest budget."""
    cells, scores = cells_of(result, prefix), _scores(result, prefix)
    longest = cells[cells["budget_s"] == cells.groupby("method")["budget_s"].transform("max")]
    is_pfn = longest.groupby("entry")["weights"].count() > 0
    order = pd.concat([own["mean"] for own in scores.values()], axis=1).mean(axis=1).filter(is_pfn.index).sort_values()
    places = pd.Series(np.arange(len(order)), order.index)
    figure, panels = figures.canvas(9.5, 1 + 0.21 * len(order), 1, len(scores), sharey=True)
    for panel, (title, own) in zip(panels, scores.items(), strict=True):
        for label, chosen, colour, marker in (("PFN", is_pfn, 1, "D"), ("baseline", ~is_pfn, 0, "o")):
            shown = own.filter(chosen.index[chosen], axis=0)
            rows, style = places[shown.index], {"color": figures.COLOURS[colour]}
            panel.hlines(rows, shown["low"], shown["high"], linewidth=2, alpha=0.5, **style)
            panel.plot(shown["mean"], rows, marker, markersize=5, label=label, **style)
        panel.set(xlabel=title, xlim=(0, 1), ylim=(-0.7, len(order) - 0.3))
    panels[0].set_yticks(places, places.index, fontsize=9)
    panels[-1].legend(loc="lower right", fontsize=9)
    return drawn(Picture(f"{result}_standings", description, figure), description)


def _tabarena() -> pd.DataFrame:
    return frame("tabarena", "tabarena").set_index("method")


def tabarena_standing() -> str:
    table = _tabarena()
    ours, published = table.loc[OURS], table[table["source"] == "published"]
    families = published[SHARE].groupby(lambda name: name.partition(" (")[0], sort=False).max()
    ahead = families.index[families > ours[SHARE]]
    behind = [name for name in ("TabPFN v2", "RealMLP", "CatBoost", "LightGBM", "XGBoost") if name not in ahead]
    return _paragraph(
        f"On {ours['tables']} of TabArena's 51 tables, the kernel PFN beats **{ours[SHARE]:.0%}** of the "
        f"{len(published)} published results on the average table (95% interval: {ours['95% low']:.0%} to "
        f"{ours['95% high']:.0%}). Ahead of it, each in its best form, are {_listed(ahead)}. Every form of "
        f"{_listed(behind)} is behind it, tuned or not."
    )


def tabarena_table(families: Sequence[str]) -> str:
    """The best form of each family, or a form by its full name, with the kernel PFN's record against it."""
    table = _tabarena()
    family = table.index.str.partition(" (").get_level_values(0)
    if absent := set(families) - {*family, *table.index}:
        raise KeyError(f"TabArena has no {absent.pop()}.")
    shown = table[(family.isin([OURS, *families]) & ~family.duplicated()) | table.index.isin(families)]
    record = [f"{row.wins:.0f} of {row.tables}" if name != OURS else "" for name, row in shown.iterrows()]
    return _markdown(shown[[SHARE, f"{SHARE} ±"]].assign(**{"tables that the kernel PFN wins": record}))


@cache
def _pooled_with_the_paper() -> dict[str, pd.DataFrame]:
    found = {}
    for one in _compared("published"):
        (pooled,) = beside_published(one)
        own = pooled.frame.iloc[:, :2].set_axis(["mean", "margin"], axis=1)
        tables = pooled.caption.partition(" tables")[0].rpartition(" ")[2]
        title = f"normalised {one.metric.label}, {tables} {one.kind} tables"
        found[title] = own.rename(index=lambda name: name.removesuffix(" (published)"))
    return found


def beside_the_paper(only: Sequence[str] = ()) -> str:
    return _side_by_side(_pooled_with_the_paper(), only)


def paper_standing() -> str:
    classes, numbers = (
        _listed(own.index[own["mean"] > own["mean"][OURS]]) for own in _pooled_with_the_paper().values()
    )
    return _paragraph(f"Ahead of the kernel PFN in classification: {classes}. In regression: {numbers}.")


def gaps_to_published() -> str:
    """The median over tables of each baseline's gap to its published score."""
    cells, columns = cells_of("tabular", "tuned_"), {}
    for kind, scale, title in (("classification", 1, "AUC"), ("regression", 100, "RMSE, %")):
        for budget, own in (("default", cells[cells["tune_s"] == 0]), ("tuned", cells[cells["tune_s"] > 0])):
            columns[f"{title}, {budget}"] = scale * gaps(own, kind).groupby("method")["gap"].median()
    values = pd.DataFrame(columns)
    forms = {name: ".4f" if "AUC" in name else ".1f" for name in values}
    return Table("", "", values, formats=forms).markdown(with_caption=False)


def causes_of_gaps() -> str:
    far = pd.concat(frame("tabular", f"{kind}_far_off") for kind in HEADLINE)
    causes = far.groupby("cause")["method"]
    counts = causes.agg(lambda own: ", ".join(f"{name} {number}" for name, number in own.value_counts().items()))
    return _markdown(pd.DataFrame({"pairs": causes.size(), "by baseline": counts}), ".0f")


def calibration_summary() -> str:
    own = frame("calibration", "calibration").set_index("method").loc[OURS]
    return _paragraph(
        f"Over {own['cases']:.0f} synthetic cases, the kernel PFN's 90% intervals cover {own['median coverage']:.1%} "
        f"of the targets in the median case, and {own['lowest coverage']:.1%} in the worst. They are too narrow in "
        f"{own['too narrow']:.0f} cases and too wide in {own['too wide']:.0f}, and the mean is biased in "
        f"{own['biased']:.0f}."
    )


def stress_summary(rival: str = "lightgbm") -> str:
    cells, lost, total = cells_of("stress"), [], 0
    for kind, metric in UNITLESS.items():
        scores = per_dataset(cells[cells["kind"] == kind], metric)
        total += len(scores)
        lost += [
            f"`{case}` ({BUILT_IN[metric].label} {row[OURS]:.3f} against {row[rival]:.3f})"
            for case, row in scores[scores[OURS] < scores[rival]].iterrows()
        ]
    text = f"The kernel PFN matches or beats default LightGBM in {total - len(lost)} of the {total} cases."
    return _paragraph(text + (f" It loses in {_listed(lost)}." if lost else ""))


def losses_to_damage(result: str, perturbations: Sequence[str], prefix: str = "") -> str:
    """Each method's mean change from the clean tables, in AUC and in R²."""
    columns = {
        f"{BUILT_IN[UNITLESS[kind]].label}: {name} {level:,g}": over_seeds(changes).mean()
        for (kind, name, level), changes in changes_under_damage(cells_of(result, prefix)).items()
        if name in perturbations
    }
    values = pd.DataFrame(columns).rename_axis("method")
    return _markdown(
        values.loc[values.mean(axis=1).sort_values(ascending=False).index], best=dict.fromkeys(values, "high")
    )


def leads_of_variants() -> str:
    """Each variant's lead in normalised score, with a column for each kind of task and baseline."""
    leads, columns = frame("two_stream_variants", "against_baselines"), {}
    for (baseline, kind), own in leads.set_index("variant").groupby(["baseline", "kind"]):
        title = f"over {baseline}, {kind}"
        columns |= {title: own["difference"], f"{title} ±": (own["95% high"] - own["95% low"]) / 2}
    return _markdown(pd.DataFrame(columns))


def losses_by_table(result: str) -> str:
    """Each method's log loss or RMSE, and how often the kernel PFN's 90% intervals cover."""
    cells = cells_of(result)
    cells = cells.assign(loss=cells["log_loss"].where(cells["kind"] == "classification", cells["rmse"]))
    means = cells.groupby(["dataset", "entry"])[["loss", "coverage"]].mean().unstack()
    tables = cells.groupby("dataset")[["rows", "kind"]].first().sort_values("rows")
    measures = tables["kind"].map({"classification": "log loss", "regression": "RMSE"})
    values = tables[["rows"]].assign(loss=measures).join(means["loss"])
    values[f"{OURS}, 90% coverage"] = means["coverage"][OURS]
    losses = list(means["loss"])
    forms = dict.fromkeys(losses, "#.4g")
    shown = Table("", "", values.rename_axis("table"), False, dict.fromkeys(losses, "low"), True, forms)
    return shown.markdown(with_caption=False)


def kl_by_dimensions(result: str, names: Sequence[str], variants: Sequence[str]) -> str:
    """`names` are tables of the DVA study. Where two have the same variant, the last counts."""
    runs = pd.concat(frame(result, name) for name in names).drop_duplicates(["dimensions", "variant"], keep="last")
    runs = runs.assign(dimensions=runs["dimensions"].astype(int)).set_index(["variant", "dimensions"])
    runs = runs.reindex(columns=["KL", "KL ±"])  # runs of one seed have no margins
    means, margins = (runs[column].unstack().loc[list(variants)] for column in ("KL", "KL ±"))
    values = means.add_suffix("D").join(margins.add_suffix("D ±"))
    return _markdown(values.rename_axis(columns=None), best=dict.fromkeys(means.add_suffix("D"), "low"))
