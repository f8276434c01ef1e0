"""An evaluation's report, from its scores."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from pfnbench.harness.store import read_scores, write_scores
from pfnbench.report import sections
from pfnbench.report.agreement import agreement
from pfnbench.report.document import Section, Table, write_document
from pfnbench.report.published import beside_published
from pfnbench.report.statistics import HEADLINE, Comparison, with_entries
from pfnbench.report.sweeps import grouped

METHOD = (
    "A score is a mean over folds. On each table it is scaled from 0, the worst method of the pool, to 1, the best, "
    "and then averaged over tables, so it depends on the pool. A win rate is the share of pairwise comparisons won, "
    "with ties as half. p is a two-sided Wilcoxon signed-rank test against the first row, without correction."
)


def comparisons(cells: pd.DataFrame, pool: Collection[str] = ()) -> list[Comparison]:
    return [comparison for kind in HEADLINE if (comparison := Comparison.of(cells, kind, pool))]


def evaluation_sections(
    cells: pd.DataFrame, pool: Collection[str] = (), published: bool = False, prefix: str = ""
) -> list[Section]:
    """`prefix` keeps the files of several evaluations in one report apart."""
    compared = comparisons(cells, pool)
    parts = {
        "beside published scores": [
            item for one in compared if published for item in (*beside_published(one, prefix), *agreement(one, prefix))
        ],
        "robustness": [item for kind in HEADLINE for item in sections.robustness(cells, kind, pool, prefix)],
        "subgroups": [item for one in compared for item in sections.subgroups(one, prefix)],
        "failures": sections.failures(cells, prefix),
    }
    rest = [Section(f"{prefix.replace('_', ' ')}{title}".capitalize(), items) for title, items in parts.items()]
    return [*(sections.results(one, cells, prefix) for one in compared), *rest]


def circumstances(folders: Sequence[Path]) -> list[str]:
    """The suites' notes, and the hardware."""
    histories = (folder / "evaluations.json" for folder in folders)
    records = [record for history in histories if history.is_file() for record in json.loads(history.read_text())]
    notes = [note for record in records for note in record["notes"]]
    for record in records:
        hardware, threads = record["hardware"], record["config"]["threads"]
        notes.append(
            f"Launched from {hardware['processor']} ({hardware['cores']} cores); threads for each cell: {threads}."
        )
    return list(dict.fromkeys(notes))


def report(
    runs: Sequence[Path],
    out: Path | None,
    logger: Mapping[str, Any],
    group_by: Sequence[str] = (),
    pool: Collection[str] = (),
    published: bool = False,
) -> Path:
    out = out or (runs[0].parent if runs[0].is_file() else runs[0])
    # Scores already in `out` join the report, so that a merge never overwrites any.
    merged_elsewhere = any(run.resolve() not in (out.resolve(), out.resolve() / "scores.csv") for run in runs)
    scores = read_scores([*runs, out] if merged_elsewhere and (out / "scores.csv").exists() else runs)
    cells = with_entries(scores)
    if unknown := sorted(set(pool) - {*cells["method"], *cells["entry"]}):
        raise ValueError(f"The pool names {unknown[0]!r}, but the methods are {', '.join(cells['method'].unique())}.")
    by_settings = [item for one in comparisons(cells, pool) if group_by for item in grouped(one, group_by)]
    body = evaluation_sections(cells, pool, published)
    if group_by:
        body = [
            Section(
                part.title, [replace(item, headline=False) if isinstance(item, Table) else item for item in part.items]
            )
            for part in body
        ]
    if merged_elsewhere:
        write_scores(scores, out)
    about = Section("About", [*circumstances(runs), METHOD])
    # The report of one sweep joins that sweep's W&B group.
    name = out.resolve().name
    sweeps = {Path(method).parent.name for method in cells["method"] if Path(method).name.isdigit()} - {""}
    parts = [about, Section("By settings", by_settings), *body]
    return write_document(f"pfnbench: {name}", parts, out, logger, sweeps.pop() if len(sweeps) == 1 else name)
