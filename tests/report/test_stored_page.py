"""A study's own page, written again from its compressed scores and its `page` folder alone."""

import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
from support import refusal, run

from pfnbench.harness.store import compress_scores, read_scores
from pfnbench.report.build import evaluation_sections
from pfnbench.report.entries import with_entries, with_groups
from pfnbench.report.stored_page import StoredPage, store_page

CODE = """
import pandas as pd
from pfnbench.report import figures
from pfnbench.report.build import evaluation_sections
from pfnbench.report.document import Picture, Section, Table


def plan(study):
    tables = {"suite": "bundled", "suite.only": ["iris"], "workers": 1}
    return [study.evaluate("all", ["linear", "mean"], tables, {"folds": folds}) for folds in (1, 2)]


def sections(study, scores):
    own = {"name": ["=1+1", "NA", "007"], "count": pd.array([1, None, 3]), "x": [0.5, 0.25, None], "x ±": [0.1] * 3}
    items = [
        "Some <b>text</b>.",
        Table("own", "Mine.", pd.DataFrame(own).set_index("name"), best={"x": "low"}),
        Picture("dots", "Dots.", figures.intervals(pd.Series([1.0]), [0], [2], "x")),
    ]
    renamed = scores[1].cells.replace({"entry": {"linear": "lines"}})
    return [
        Section("Own", items),
        *evaluation_sections(scores[0].cells, prefix="first_"),
        *evaluation_sections(renamed, prefix="renamed_"),
    ]
"""
EVALUATE = "evaluate 'suite.only=[iris]' workers=1 logger=csv"


def test_a_page_needs_neither_the_studys_code_nor_its_predictions_and_says_when_it_is_outdated(here, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("own_page.py").write_text(CODE)
    Path("own.yaml").write_text("code: own_page")
    run("reproduce own.yaml logger=csv out=study")
    Path("own_page.py").unlink()
    monkeypatch.delitem(sys.modules, "own_page")
    dropped = shutil.ignore_patterns("tables", "figures", "report.html", "cells", "predictions")
    kept = shutil.copytree(here / "study", here / "kept", ignore=dropped)
    compress_scores(kept / "evaluations/all")

    run("report kept --logger csv")

    def written(out):
        tables = {path.name: path.read_text() for path in out.glob("tables/*")}
        page = [line for line in (out / "report.html").read_text().splitlines() if "<img" not in line]
        return tables, page, {path.name for path in out.glob("figures/*.png")}

    assert written(kept) == written(here / "study")
    stored = {path.name for path in kept.glob("page/*")}
    assert {"own.csv", "dots.png", "renamed_classification.csv"} < stored
    assert "first_classification.csv" not in stored

    run(f"{EVALUATE} 'methods=[linear]' folds=3 out=kept/evaluations/all")
    run("report kept --logger csv")
    assert "Out of date" in (kept / "report.html").read_text()
    run("report kept --metric accuracy --logger csv")
    assert "norm. accuracy" in pd.read_csv(kept / "report/tables/classification.csv")


def test_compressed_scores_are_carried_on_from_and_stay_compressed(here):
    run(f"{EVALUATE} 'methods=[linear]' folds=1 out=a")
    before = read_scores([here / "a"])
    shutil.rmtree("a/cells")
    compress_scores(here / "a")
    run(f"{EVALUATE} 'methods=[linear,mean]' folds=1 out=a")
    assert [path.name for path in here.glob("a/scores*")] == ["scores.csv.gz"]
    after = pd.read_csv("a/scores.csv.gz", index_col="method")
    assert list(after.index) == ["linear", "mean"]
    assert after.loc["linear", "fit_s"] == pytest.approx(before["fit_s"].item())

    Path("a/scores.csv.gz").write_bytes(Path("a/scores.csv.gz").read_bytes()[:-20])
    assert "scores.csv.gz is damaged" in refusal("report a")


def test_sections_whose_seeds_are_repeats_are_computed_again(stored, here):
    runs = [(f"{name}/{seed}", seed) for name in "ab" for seed in (0, 1)]
    rows = [(table, 0, run, 1 + place + seed / 3, seed) for table in "tu" for place, (run, seed) in enumerate(runs)]
    stored("study/evaluations/all", rows, "dataset fold method rmse seed")
    cells = with_groups(with_entries(read_scores([here / "study/evaluations/all"])), [])
    store_page("Title", evaluation_sections(cells), here / "study", ["all"])
    assert [path.name for path in here.glob("study/page/*")] == ["page.json"]
    assert StoredPage(here / "study").sections()[1].items[0].frame.index.tolist() == ["a", "b"]
