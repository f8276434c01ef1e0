"""Any table, figure or number of a report in results/, by the folder's name and its own."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from pfnbench.harness.store import read_history, read_scores, scores_path
from pfnbench.report import ReportSettings
from pfnbench.report.build import compose_report
from pfnbench.report.document import Picture, Table
from pfnbench.report.entries import with_entries
from pfnbench.report.sources import completed, read_study
from pfnbench.report.stored_page import OUTDATED, StoredPage, has_stored_page

__all__ = ["figure", "frame", "origin", "table", "value"]

ROOT = Path(__file__).parents[2]
RESULTS = ROOT / "results"
MARKS = ["method", "archived"]
# The figures that the pages have asked for so far, by the path that each is to be drawn to.
FIGURES: dict[Path, Picture] = {}


@dataclass(frozen=True)
class Figure:
    path: Path
    description: str


def drawn(picture: Picture, description: str) -> Figure:
    path = ROOT / "docs" / "figures" / f"{picture.name}.png"
    FIGURES[path] = picture
    return Figure(path, description)


def without_archive_marks(text: Any) -> Any:
    """`origin` names the archived methods once, which is easier to read than a mark in every row."""
    return re.sub(r" \(archived\)|, archived(?=\))", "", text) if isinstance(text, str) else text


@cache
def _page(result: str) -> StoredPage:
    if (page := StoredPage(RESULTS / result)).is_outdated:
        raise ValueError(f"results/{result}: {OUTDATED}")
    return page


@cache
def _report(result: str) -> Any:
    return compose_report(completed(ReportSettings([RESULTS / result])))


@cache
def cells_of(result: str, prefix: str = "") -> pd.DataFrame:
    """A report may compare several sets of cells. `prefix` is what the names of one set's files start with."""
    if has_stored_page(RESULTS / result):
        cells = _page(result).cells(prefix)
    elif read_study(RESULTS / result):
        cells = _report(result).cells
        cells = cells[cells["suite"] == prefix.removesuffix("_")] if prefix else cells
    else:
        cells = with_entries(read_scores([RESULTS / result]))
    return cells.assign(entry=cells["entry"].map(without_archive_marks))


@cache
def _named_items(result: str, own: bool) -> dict[tuple[type, str], Any]:
    if own:
        items = _page(result).own_items() if has_stored_page(RESULTS / result) else []
    else:
        sections = _page(result).sections() if has_stored_page(RESULTS / result) else _report(result).sections
        items = [item for section in sections for item in section.items]
    return {(type(item), item.name): item for item in items if not isinstance(item, str)}


def item_of(result: str, kind: type, name: str) -> Any:
    """A study's own tables and figures are only read. Any other needs the whole report to be computed."""
    for own in (True, False):
        if (kind, name) in (items := _named_items(result, own)):
            return items[kind, name]
    raise KeyError(f"results/{result} has no {name!r}, but has {', '.join(key for of, key in items if of is kind)}.")


def frame(result: str, name: str) -> pd.DataFrame:
    """The table's values, with the columns of its CSV file."""
    return item_of(result, Table, name).flat.map(without_archive_marks).rename(columns=without_archive_marks)


def table(
    result: str,
    name: str,
    columns: Sequence[str] = (),
    where: str = "",
    rename: Mapping[str, str] | None = None,
    formats: Mapping[str, str] | None = None,
) -> str:
    """`where` chooses rows, as in `DataFrame.query`. `rename` changes headings and cells, and comes last."""
    whole, values = item_of(result, Table, name), frame(result, name)
    if where:
        values = values.query(where)
    if values.empty:
        return "There are none."
    if columns:
        values = values[
            [own for column in columns for own in (column, f"{column} ±") if own == column or own in values]
        ]
    names = dict(rename or {})
    names |= {f"{old} ±": f"{new} ±" for old, new in names.items()}

    def renamed(by_column: Mapping[str, Any]) -> dict[str, Any]:
        return {names.get(own := without_archive_marks(column), own): item for column, item in by_column.items()}

    values = values.map(lambda cell: names.get(cell, cell)).rename(columns=names).reset_index(drop=True)
    shown = renamed(whole.number_formats | dict(formats or {}))
    return replace(whole, frame=values, best=renamed(whole.best), formats=shown).markdown(with_caption=False)


def value(result: str, name: str, column: str, where: str = "", form: str = ".3g") -> str:
    """The one value of that column in the rows that `where` chooses."""
    values = frame(result, name)
    return format((values.query(where) if where else values)[column].item(), form)


def figure(result: str, name: str, description: str) -> Figure:
    picture = item_of(result, Picture, name)
    if isinstance(picture.figure, bytes):
        return Figure(RESULTS / result / "page" / f"{name}.png", description)
    return drawn(replace(picture, name=name if name == result else f"{result}_{name}"), description)


def origin(result: str) -> str:
    """Where the scores are, the commit that last added to them, and which of them are archived."""
    folder = RESULTS / result
    last = read_study(folder) or read_history(folder)[-1]
    evaluations = sorted(folder.glob("evaluations/*")) or [folder]
    marks = pd.concat(pd.read_csv(scores_path(own), usecols=MARKS.__contains__, dtype=str) for own in evaluations)
    archived = sorted({f"`{name}`" for name in marks.reindex(columns=MARKS).dropna()["method"]})
    commit = (last["commit"] or "unknown")[:7]
    changes = ", with uncommitted changes" if (last["commit"] or "").endswith("-dirty") else ""
    text = f"Scores: [results/{result}](../results/{result}), last run at commit {commit}{changes}."
    return text + (f" Archived: {', '.join(archived)}." if archived else "")
