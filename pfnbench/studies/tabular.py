"""The TabPFN paper's main table, and our scores beside the published ones."""

import pandas as pd

from pfnbench.report.agreement import causes, far_tables
from pfnbench.report.build import evaluation_sections
from pfnbench.report.document import Section, Table
from pfnbench.report.published import beside_published
from pfnbench.report.statistics import HEADLINE, SECOND, comparisons, raw_means
from pfnbench.scoring import METRICS
from pfnbench.studies.study import Scores, Study


def main_table(cells: pd.DataFrame) -> Table:
    """Both kinds of task side by side, with each method's budgets together."""
    compared, parts = comparisons(cells), []
    for comparison in compared:
        kind, own = comparison.kind, comparison.cells
        labels = [METRICS[metric[kind]].label for metric in (HEADLINE, SECOND)]
        parts += [
            comparison.summary()[[f"norm. {label}" for label in labels]],
            raw_means(own).filter(labels),
            comparison.seconds.rename(f"{kind} s"),
        ]
    scored = pd.concat([comparison.cells for comparison in compared])
    finished = scored[scored["tune_s"] > 0].groupby("entry")["candidates"]
    search = {
        "candidates": finished.quantile(0.5, interpolation="lower"),
        "% with none": finished.agg(lambda counts: round(100 * (counts == 0).mean())),
    }
    table = pd.concat([*parts, pd.DataFrame(search).astype("Int64")], axis=1)
    entries = scored.groupby("entry")[["method", "budget_s"]].first()
    best = table.filter(like="norm.").mean(axis=1).groupby(entries["method"]).transform("max")
    order = entries.assign(worse=-best).sort_values(["worse", "method", "budget_s"]).index
    scope = " and ".join(f"{len(comparison.raw)} {comparison.kind} tables" for comparison in compared)
    caption = (
        f"Default and tuned, on {scope}. Scores are normalised over these rows. Seconds (to tune, fit and predict) and "
        "finished candidates are medians. A search that finishes none falls back on the default."
    )
    return Table("main", caption, table.loc[order].rename_axis("method"), True)


def far_off(study: Study, cells: pd.DataFrame) -> Section:
    """Runs the defaults on the remaining folds wherever a baseline is far from its published score."""
    settings = study.settings
    every_fold = [
        study.evaluate(
            "benchmark", [method], settings.tables, {"folds": settings.published_folds, "suite.only": tables}
        ).cells
        for method, tables in far_tables(cells).items()
    ]
    items = [
        item
        for kind in HEADLINE
        if every_fold
        for item in causes(cells, pd.concat(every_fold, ignore_index=True), kind)
    ]
    return Section("Where our baselines are far from their published scores", items)


def plan(study: Study) -> dict[str, Scores]:
    settings = study.settings
    pfns, baselines = list(settings.pfns), list(settings.baselines)
    parts = {
        "published": (["kernel"], {"folds": settings.published_folds}),
        "default": ([*pfns, *baselines, *settings.untuned], {}),
        "tuned": ([*pfns, *baselines], settings.tuning),
        "agreement": (baselines, {}),
    }
    chosen = study.parts(*parts)
    return {
        name: study.evaluate("benchmark", methods, settings.tables, own)
        for name, (methods, own) in parts.items()
        if name in chosen
    }


def sections(study: Study, scores: dict[str, Scores]) -> list[Section]:
    found: list[Section] = []
    on_few_folds = []
    if "published" in scores:
        items = [item for one in comparisons(scores["published"].cells) for item in beside_published(one, "kernel_")]
        found.append(Section("The kernel PFN beside published scores", items))
    if "default" in scores:
        found += evaluation_sections(scores["default"].cells, published=True, prefix="default_")
    if "tuned" in scores:
        cells = scores["tuned"].cells
        found = [Section("Main table", [main_table(cells)]), *found]
        found += evaluation_sections(cells, published=True, prefix="tuned_")
        on_few_folds.append(cells[cells["tune_s"] > 0])
    if "agreement" in scores:
        found.append(far_off(study, pd.concat([*on_few_folds, scores["agreement"].cells], ignore_index=True)))
    return found
