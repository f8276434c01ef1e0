"""A report, from its settings to its sections."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

import pandas as pd

from pfnbench.harness.store import CELL_KEY
from pfnbench.plugins import import_plugins
from pfnbench.report import overview, sections
from pfnbench.report.agreement import agreement
from pfnbench.report.calibration import calibration
from pfnbench.report.document import Items, Section, write_document
from pfnbench.report.entries import find_entries, find_entry, resolve_setting, with_entries, with_groups, with_labels
from pfnbench.report.published import beside_published
from pfnbench.report.rescoring import blend_members, blend_names, is_stored, with_blends, with_metrics
from pfnbench.report.robustness import robustness
from pfnbench.report.run_records import run_configs, run_summaries
from pfnbench.report.settings import ReportSettings
from pfnbench.report.sources import Sources, circumstances, completed, read_study
from pfnbench.report.statistics import DEFAULT_VIEW, HEADLINE, Comparison, View, comparisons
from pfnbench.report.sweeps import averaged_over, grouped
from pfnbench.report.tabarena import beside_tabarena, is_tabarena
from pfnbench.report.tracking import log_methods
from pfnbench.runs.tracking import wandb_session
from pfnbench.scoring import BUILT_IN, METRICS, Metric
from pfnbench.tables.writing import write_csv

__all__ = ["evaluation_sections"]

METHOD = (
    "A score is a mean over folds and seeds. On each table it is scaled from 0, the worst method of the pool, to 1, "
    "the best, and then averaged over tables, so it depends on the pool. A win rate is the share of pairwise "
    "comparisons won, with ties as half. Intervals resample the tables, and tests are Wilcoxon's two-sided signed-rank "
    "test; where a method has several seeds, both are Student's, over tables and seeds. 'p vs first' is not corrected "
    "for the number of comparisons."
)
CELL_COLUMNS = ["suite", "kind", "entry", *CELL_KEY, "seed", "status"]


def _sections(
    cells: pd.DataFrame, compared: Sequence[Comparison], view: View, prefix: str, title: str, extra: Mapping[str, Items]
) -> list[Section]:
    parts = {one.kind: [*sections.results(one, cells, prefix), *calibration(one, prefix)] for one in compared}
    parts |= extra
    parts["robustness"] = [item for kind in HEADLINE for item in robustness(cells, kind, view, prefix)]
    parts["subgroups"] = [item for one in compared for item in sections.subgroups(one, prefix)]
    parts["failures"] = sections.failures(cells, prefix)
    return [Section(f"{title}: {name}" if title else name.capitalize(), items) for name, items in parts.items()]


def _beside_the_paper(compared: Sequence[Comparison], prefix: str) -> Items:
    # TabArena has tables of the same names, with other folds and partly other rows.
    ours = [one for one in compared if not is_tabarena(one.cells).any()]
    return [item for one in ours for item in (*beside_published(one, prefix), *agreement(one, prefix))]


@dataclass(frozen=True, eq=False, kw_only=True)
class ComputedSection(Section):
    """A standard section, with the arguments of `evaluation_sections` that give it."""

    cells: pd.DataFrame
    view: View
    published: bool
    prefix: str


def evaluation_sections(
    cells: pd.DataFrame, view: View = DEFAULT_VIEW, published: bool = False, prefix: str = ""
) -> list[Section]:
    """The standard sections of a report, for a study's own page.

    Args:
        cells: `Scores.cells`.
        view: The pool, metrics and reference; by default, those of `pfnbench report`.
        published: Whether to add the TabPFN paper's scores.
        prefix: What the files' names start with, which keeps several evaluations in one report apart.

    Example:
        evaluation_sections(scores["tables"].cells, prefix="tables_")
    """
    compared = comparisons(cells, view)
    extra = {"beside published scores": _beside_the_paper(compared, prefix) if published else []}
    return [
        ComputedSection(section.title, section.items, cells=cells, view=view, published=published, prefix=prefix)
        for section in _sections(cells, compared, view, prefix, prefix.replace("_", " ").strip().capitalize(), extra)
    ]


def _metrics(settings: ReportSettings) -> list[Metric]:
    import_plugins(settings.plugins)
    return list({metric.name: metric for metric in map(METRICS.__getitem__, settings.metrics)}.values())


def _labelled(cells: pd.DataFrame, settings: ReportSettings, metrics: list[Metric]) -> tuple[pd.DataFrame, View]:
    of_metrics = {*BUILT_IN, *(metric.name for metric in metrics)} & set(settings.labels) - set(cells["group"])
    cells = with_labels(cells, {name: label for name, label in settings.labels.items() if name not in of_metrics})
    pool = [entry for name in settings.pool for entry in find_entries(cells, name)]
    pool += list(cells.loc[cells["is_blend"], "entry"].unique()) if pool else []
    reference = find_entry(cells, settings.reference) if settings.reference else None
    return cells, View(pool, metrics, reference, {name: settings.labels[name] for name in of_metrics})


def check_settings(settings: ReportSettings, planned: pd.DataFrame) -> None:
    """Refuses a metric, setting or method that the report of these cells will not find, before any of them runs."""
    metrics, columns = _metrics(settings), [resolve_setting(name, planned.columns) for name in settings.group_by]
    cells = with_groups(with_entries(planned.assign(status="ok"), metrics), columns)
    blends = pd.DataFrame([blend_names(*blend_members(cells, text)) for text in settings.blends])
    _labelled(pd.concat([cells.assign(is_blend=False), blends], ignore_index=True), settings, metrics)


def _prefixes(suites: Sequence[str]) -> dict[str, str]:
    """What the files of each suite start with. A suite's name is a user's text, so only its letters and digits stay."""
    words = [re.sub("[^a-z0-9]+", "_", suite.lower()).strip("_")[:40] or "suite" for suite in suites]
    unique = [word if words.count(word) == 1 else f"{word}_{place}" for place, word in enumerate(words)]
    return {suite: f"{word}_" if len(suites) > 1 else "" for suite, word in zip(suites, unique, strict=True)}


def _wandb_group(cells: pd.DataFrame, out: Path) -> str:
    """The report of one sweep joins the group of that sweep's training runs."""
    methods = map(PurePath, cells.loc[~cells["is_blend"], "method"].unique())
    sweeps = {method.parent.name for method in methods if method.name.isdigit()} - {""}
    return sweeps.pop() if len(sweeps) == 1 else out.resolve().name


@dataclass(frozen=True)
class Report:
    """A report that has not been written yet. The first of its sections is the finding."""

    sources: Sources
    cells: pd.DataFrame
    view: View
    conditions: list[overview.Condition]
    sections: list[Section]


def compose_report(settings: ReportSettings) -> Report:
    """`settings` are `completed`."""
    metrics, sources = _metrics(settings), Sources.read(settings)
    group_by = {name: resolve_setting(name, sources.scores.columns) for name in settings.group_by}
    cells = with_groups(with_entries(with_metrics(sources.scores, metrics), metrics), list(group_by.values()))
    cells, view = _labelled(with_blends(cells, settings.blends, metrics), settings, metrics)
    conditions = overview.conditions(cells, view)

    opening: Items = []
    gaps, body, prefixes = [], [], _prefixes(sorted(set(cells["suite"])))
    for suite, own in cells.groupby("suite"):
        prefix = prefixes[suite]
        title = (suite or "earlier scores") if prefix else ""
        compared = [one.comparison for one in conditions if one.suite == suite and not one.damage]
        gaps += [f"{title}: {note}" if title else note for note in overview.gaps_in(own, view, compared)]
        if settings.published and (items := beside_tabarena(own, view, prefix)):
            opening.append(items[0])
            body.append(Section("TabArena", items[1:]))
        opening += [overview.finding(comparison, title) for comparison in compared]
        extra = {
            "by settings": [item for one in compared if group_by for item in grouped(one, group_by, prefix)],
            "beside published scores": _beside_the_paper(compared, prefix) if settings.published else [],
        }
        body += _sections(own, compared, view, prefix, title, extra)
    if not conditions:
        raise ValueError(f"There is nothing to report. {' '.join(gaps)}")

    status = sections.completeness(cells[~cells["is_blend"]], sources.missing)
    opening += [*overview.summary(conditions, view), *gaps, *averaged_over(cells), status]
    study = read_study(settings.runs[0])
    origin = [
        study[key] if key == "question" else f"Made by: {study[key]}"
        for key in ("question", "command")
        if study.get(key)
    ]
    about = Section("About", [*origin, *circumstances(sources.folders), METHOD])
    return Report(sources, cells, view, conditions, [Section("Finding", opening), *body, about])


def build_report(settings: ReportSettings) -> Path:
    settings = completed(settings)
    composed, out = compose_report(settings), settings.out
    cells, view, parts = composed.cells, composed.view, composed.sections
    if composed.sources.merges:
        composed.sources.keep(out)
    scored = [metric.name for kind in HEADLINE for metric in view.every_metric(kind)]
    listed = cells[[*CELL_COLUMNS, *scored, "fit_s", "predict_s"]].dropna(axis=1, how="all")
    if settings.blends or not all(map(is_stored, view.metrics)):
        write_csv(listed, out / "tables" / "cells.csv", digits=10)
    print(*(item for item in parts[0].items if isinstance(item, str)), "", sep="\n")
    group = _wandb_group(cells, out)
    with wandb_session(settings.logger, out):
        page = write_document(f"pfnbench: {out.resolve().name}", parts, out, settings.logger, group, listed)
        if settings.logger.name == "wandb":
            log_methods(settings.logger, out, group, run_configs(cells), run_summaries(composed.conditions))
    return page
