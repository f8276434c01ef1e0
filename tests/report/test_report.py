"""Whole reports, from scores that the tests make up."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from pfnbench.harness.store import cell_ids, read_scores
from pfnbench.report import ReportSettings
from pfnbench.report.build import check_settings

pytestmark = pytest.mark.usefixtures("undrawn")
SWEEP = "dataset method rmse seed model.attention model.tau level"
ERRORS = {("va", None): 3, ("dva", None): 2, ("mine", 0.5): 1}


def sweep(tables=6, levels=(0,)):
    rng, runs = np.random.default_rng(0), [(*rule, error, seed) for rule, error in ERRORS.items() for seed in (0, 1)]
    return [
        (f"t{table}", f"runs/sweep/{job}", error + level / 100 + rng.normal(0, 0.02), seed, rule, tau, level)
        for table in range(tables)
        for level in levels
        for job, (rule, tau, error, seed) in enumerate(runs)
    ]


def test_groups_govern_every_table(stored, report, here):
    stored("a", sweep(levels=(0, 100)), SWEEP, r2=0.5)
    table = report("a --group-by attention,tau --reference dva --label 'mine, tau=0.5' Ours --label rmse error")
    assert list(table("regression").index) == ["Ours", "dva", "va"]
    assert table("regression_reference")["verdict"].to_dict() == {"Ours": "better", "va": "worse"}
    assert table("regression_reference").loc["va", "Δ error (%)"] == pytest.approx(40, abs=1)
    assert table("regression_grouped")["seeds"].tolist() == [2, 2, 2]
    assert table("summary").loc["va", "Δ"] == pytest.approx(-0.5, abs=0.02)
    assert not [path.name for path in here.glob("a/**/*.*") if "sweep/" in path.read_text() and path.stem != "scores"]
    page = (here / "a/report.html").read_text()
    assert re.search("<p>(.*?)</p>", page)[1].startswith("Regression (6 tables, 1 fold, up to 2 seeds): Ours has the")


def test_a_sweep_is_named_by_what_differs_and_a_rule_never_joins_a_baseline(stored, report):
    stored("a", [*sweep(1), ("t0", "va", 9, None, None, None, 0)], SWEEP)
    assert list(report("a")("regression").index) == ["mine", "dva", "attention=va", "va"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a --group-by colour", "not a setting"),
        ("a --reference dav", "no method 'dav'.*'dva'"),
        ("a --pool dav", "no method 'dav'"),
        ("a --drop dav", "no method 'dav'"),
        ("a --label va dva", "Two methods"),
        ("a --metric crsp", "Unknown metric"),
        ("a --metric crps", "CRPS: it needs stored predictions"),
        ("a --blend va+dva", "needs stored predictions"),
        ("a b", "--out"),
        ("a b --out c", "no regression table and fold in common"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(stored, report, here, arguments, message):
    stored("a", sweep(1), SWEEP)
    stored("b", [("other", 0, "svm", 1)])
    with pytest.raises(ValueError, match=message):
        report(arguments)
    assert sorted(path.name for path in here.glob("*/*")) == ["scores.csv", "scores.csv"]


def test_a_failed_run_drags_its_group_down(stored, report):
    rows = [("easy", "a", 0.95), ("hard", "a", "error: x"), ("easy", "b", 0.99), ("hard", "b", 0.7)]
    stored("a", [(*row, f"rule {row[1]}") for row in rows], "dataset method roc_auc model.attention")
    assert report("a --group-by attention")("classification_grouped")["AUC"].to_dict() == {
        "rule b": 0.845,
        "rule a": 0.725,
    }


def test_an_outdated_method_gives_way_and_no_stored_score_is_lost(stored, report, here):
    stored("old", [("t", 0, "kernel", 5), ("t", 0, "svm", 2)], format_version=1)
    stored("new", [("t", 0, "kernel", 1)], method_id="hnew", suite="folder")
    with pytest.raises(ValueError, match=r"'kernel' exist from other weights.*--replace"):
        report("old new --out both")
    assert report("old new --replace kernel --out both")("regression_raw")["RMSE"].to_dict() == {"kernel": 1, "svm": 2}
    assert list(report("old new --drop kernel --out both")("regression").index) == ["svm"]
    with pytest.raises(ValueError, match="another --out"):
        report("new --replace kernel --out old")
    assert [read_scores([here / name])["rmse"].tolist() for name in ("old", "both")] == [[5, 2], [1, 2]]


def test_a_study_keeps_its_suites_apart_and_its_choices(stored, report, here):
    for suite in ("gp", "real tables"):
        stored(f"study/evaluations/{suite}", sweep(3), SWEEP, setup_id=suite, mae=1.0)
    (here / "study/study.json").write_text(json.dumps({"report": {"group_by": ["attention"], "reference": "dva"}}))
    summary = report("study")("summary")
    assert (list(summary.index), summary["p (Holm)"].count()) == (["mine", "dva", "va"], 2)
    assert {"gp, norm. RMSE", "real tables, norm. RMSE"} < set(summary)
    assert report("study --metric mae")("real_tables_regression_reference")["ties"].tolist() == [3, 3]


def test_users_names_stay_text(stored, report, here):
    names = ["<script>alert(1)</script>", "../x", "=1+1", "$\\bad{$"]
    for method in names[:2]:
        stored(f"runs/{len(method)}", [(name, 0, method, len(method)) for name in names], suite=names)
    report("runs/25 runs/4 --out runs/both")
    page = (here / "runs/both/report.html").read_text()
    assert ("<script>" in page, "&lt;script&gt;" in page, "http" in page) == (False, True, False)
    merged = pd.read_csv("runs/both/scores.csv")
    assert (len(merged), (merged["dataset"] == "'=1+1").sum()) == (8, 2)
    assert r"\$\textbackslash{}bad\{\$" in (here / "runs/both/tables/bad_regression_by_table.tex").read_text()
    assert {path.parent.name for path in here.glob("**/*.tex")} == {"tables"}


def test_a_study_reports_only_the_cells_that_it_still_asks_for(stored, report, here):
    for suite in ("kept", "removed"):
        stored(f"study/evaluations/{suite}", [("t", 0, "a", 1), ("t", 0, "b", 2)])
    first, _ = cell_ids(read_scores([here / "study/evaluations/kept"]))
    (here / "study/study.json").write_text(json.dumps({"report": {}, "cells": {"kept": [first]}}))
    assert list(report("study")("regression").index) == ["a"]


def test_settings_are_checked_against_planned_cells(stored, here):
    stored("a", sweep(1), SWEEP)
    planned = read_scores([here / "a"]).drop(columns=["status", "rmse"])
    right = {"group_by": ["attention"], "blends": ["va+dva"], "reference": "va+dva", "labels": {"mine": "Ours"}}
    check_settings(ReportSettings(**right), planned)
    with pytest.raises(ValueError, match="no method 'vaa'"):
        check_settings(ReportSettings(**right | {"reference": "vaa"}), planned)
