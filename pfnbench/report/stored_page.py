"""A study's own page as plain files, so that it can be written again without the study's code, models or data.

| file in `page/` | holds |
|---|---|
| `page.json` | the sections in order, with their text; for a standard section, the cells that it is computed from |
| `NAME.csv`, `NAME.png` | a table or a figure that the study's own code made |
"""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from PIL import Image

from pfnbench.formats import check_version
from pfnbench.harness.store import CELL_KEY, read_scores, scores_checksum
from pfnbench.report.build import ComputedSection, evaluation_sections
from pfnbench.report.document import Picture, Section, Table
from pfnbench.report.entries import with_entries, with_groups
from pfnbench.report.statistics import DEFAULT_VIEW
from pfnbench.runs.folder import read_json, write_atomically, write_json
from pfnbench.scoring import BUILT_IN
from pfnbench.tables.writing import restore_text, write_csv

FORMAT_VERSION = 1
# Two sets of cells that agree in these give the same standard sections.
COMPARED = [*CELL_KEY, "entry", "seed", "status", *BUILT_IN]
OUTDATED = "The scores have changed since the study's own tables were made. Run the study's command again."


def _cells_of(recipe: dict[str, Any], scores: pd.DataFrame) -> pd.DataFrame:
    """`scores` are all of the recipe's evaluation. In a `grouped` recipe, a run's seeds are its repeats."""
    selected = scores[scores[CELL_KEY].isin(recipe["cells"]).all(axis=1)].reset_index(drop=True)
    return with_groups(selected, []) if recipe.get("grouped") and len(selected) else selected


def _recipe(section: Section, evaluations: dict[str, pd.DataFrame]) -> dict[str, Any] | None:
    """How to compute the section again. None if the study made it, or changed the cells before it asked for it."""
    if not isinstance(section, ComputedSection) or section.view != DEFAULT_VIEW:
        return None
    selection = {name: section.cells[name].drop_duplicates().tolist() for name in CELL_KEY}
    grouped = not section.cells["group"].equals(section.cells["method"])
    shown = {"grouped": grouped, "published": section.published, "prefix": section.prefix}
    for name, scores in evaluations.items():
        recipe = {"evaluation": name, "cells": selection} | shown
        if _cells_of(recipe, scores)[COMPARED].equals(section.cells[COMPARED].reset_index(drop=True)):
            return recipe
    return None


def _with_palette(png: bytes) -> bytes:
    """A third of the size. A chart has few colours, so it looks the same."""
    buffer = io.BytesIO()
    image = Image.open(io.BytesIO(png)).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)
    image.save(buffer, "png", optimize=True)
    return buffer.getvalue()


def _store_item(item: Table | Picture | str, folder: Path) -> dict[str, Any]:
    if isinstance(item, str):
        return {"text": item}
    if isinstance(item, Picture):
        write_atomically(folder / f"{item.name}.png", _with_palette(item.render("png")))
        return {"file": f"{item.name}.png", "caption": item.caption}
    write_csv(item.flat, folder / f"{item.name}.csv", digits=10)
    return {
        "file": f"{item.name}.csv",
        "caption": item.caption,
        "headline": item.headline,
        "best": {str(name): best for name, best in item.best.items()},
        "best_by_row": item.best_by_row,
        "formats": item.number_formats,
        "csv_only": list(item.csv_only),
    }


def store_page(title: str, sections: Sequence[Section], out: Path, evaluations: Sequence[str]) -> None:
    """`evaluations` name the folders in `out/evaluations` that the study used."""
    folder, folders = out / "page", {name: out / "evaluations" / name for name in evaluations}
    cells = {name: with_entries(read_scores([path])) for name, path in folders.items()}
    recipes: list[dict[str, Any]] = []
    outline, files = [], {"page.json"}
    for section in (section for section in sections if section.items):
        if recipe := _recipe(section, cells):
            recipes += [recipe] * (recipe not in recipes)
            outline.append({"title": section.title, "recipe": recipes.index(recipe)})
        else:
            items = [_store_item(item, folder) for item in section.items]
            files |= {item["file"] for item in items if "file" in item}
            outline.append({"title": section.title, "items": items})
    checksums = {name: scores_checksum(path) for name, path in folders.items()}
    record = {"title": title, "sections": outline, "recipes": recipes, "checksums": checksums}
    write_json(folder / "page.json", {"format_version": FORMAT_VERSION} | record)
    for stale in [path for path in folder.iterdir() if path.name not in files and path.suffix in (".csv", ".png")]:
        stale.unlink()


def has_stored_page(out: Path) -> bool:
    return (out / "page" / "page.json").is_file()


@dataclass(frozen=True)
class StoredPage:
    """The page of the study whose folder is `out`."""

    out: Path
    _computed: dict[int, list[Section]] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def _record(self) -> dict[str, Any]:
        path = self.out / "page" / "page.json"
        record = read_json(path, "Run the study's command again.")
        check_version(path, record["format_version"], FORMAT_VERSION)
        return record

    @property
    def title(self) -> str:
        return self._record["title"]

    @property
    def is_outdated(self) -> bool:
        checksums = self._record["checksums"].items()
        return any(scores_checksum(self.out / "evaluations" / name) != checksum for name, checksum in checksums)

    def _item(self, stored: dict[str, Any]) -> Table | Picture | str:
        if "text" in stored:
            return stored["text"]
        settings = dict(stored)
        path = self.out / "page" / Path(settings.pop("file")).name
        if path.suffix == ".png":
            return Picture(path.stem, settings["caption"], path.read_bytes())
        text = pd.read_csv(path, dtype=str, keep_default_na=False).map(restore_text).rename(columns=restore_text)
        numbers = {name: text[name].replace("", "nan").astype(float) for name in settings["formats"]}
        return Table(path.stem, frame=text.assign(**numbers), **settings)

    def own_items(self) -> list[Table | Picture | str]:
        """What the study's own code made."""
        return [self._item(item) for section in self._record["sections"] for item in section.get("items", ())]

    def cells(self, prefix: str = "") -> pd.DataFrame:
        """Those behind the standard sections whose files start with `prefix`."""
        return self._cells(next(recipe for recipe in self._record["recipes"] if recipe["prefix"] == prefix))

    def _cells(self, recipe: dict[str, Any]) -> pd.DataFrame:
        return _cells_of(recipe, with_entries(read_scores([self.out / "evaluations" / recipe["evaluation"]])))

    def _section(self, stored: dict[str, Any]) -> Section:
        if "items" in stored:
            return Section(stored["title"], [self._item(item) for item in stored["items"]])
        if (number := stored["recipe"]) not in self._computed:
            recipe = self._record["recipes"][number]
            cells = self._cells(recipe)
            self._computed[number] = evaluation_sections(cells, published=recipe["published"], prefix=recipe["prefix"])
        return next((one for one in self._computed[number] if one.title == stored["title"]), Section(stored["title"]))

    def sections(self) -> list[Section]:
        warning = Section("Out of date", [OUTDATED] if self.is_outdated else [])
        return [warning, *map(self._section, self._record["sections"])]
