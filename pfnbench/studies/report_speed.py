"""How long the report of a large evaluation takes."""

import contextlib
import io
import time
from pathlib import Path

import numpy as np
import pandas as pd

from pfnbench.harness.store import FORMAT_VERSION, write_scores
from pfnbench.report import ReportSettings, report
from pfnbench.report.document import Section, Table
from pfnbench.scoring import BUILT_IN
from pfnbench.settings.base import LoggerSettings

RULES, SEEDS, FOLDS, LEVELS = 10, 2, 10, (0, 100)
FAILED_SHARE = 0.01


def random_scores(cells: int) -> pd.DataFrame:
    """At least that many cells: ten rules with two seeds, on ten folds of enough tables, clean and with outliers."""
    rng, tables = np.random.default_rng(0), max(2, -(-cells // (RULES * SEEDS * FOLDS * len(LEVELS))))
    axes = {"table": range(tables), "fold": range(FOLDS), "rule": range(RULES), "seed": range(SEEDS), "level": LEVELS}
    scores = pd.MultiIndex.from_product(list(axes.values()), names=list(axes)).to_frame(index=False)
    table, rule = scores.pop("table"), scores.pop("rule")
    scores = scores.assign(
        dataset="table_" + table.astype(str),
        kind=np.where(table % 2, "classification", "regression"),
        method="sweep/" + (rule * SEEDS + scores["seed"]).astype(str),
        perturbation=np.where(scores["level"], "outliers", "none"),
        status=np.where(rng.random(len(scores)) < FAILED_SHARE, "timeout: no result", "ok"),
        rows=500 * (1 + table % 10),
        features=5 * (1 + table % 12),
        classes=table % 2 * 2,
        has_categorical=table % 3 == 0,
        has_missing=table % 5 == 0,
        fit_s=rng.uniform(1, 2, len(scores)) * (1 + rule),
        **{"model.attention": "rule_" + rule.astype(str), "predict_s": 0.1, "budget_s": 0.0, "candidate_limit": 0},
        **{"repeat": 0, "setup_id": "h0", "method_id": "h0", "format_version": FORMAT_VERSION},
    )
    for name, metric in BUILT_IN.items():
        values = rng.uniform(0.6, 0.9, len(scores)) + 0.005 * rule
        scores[name] = values.where((scores["kind"] == metric.kind) & (scores["status"] == "ok"))
    return scores


def section(cells: int, folder: Path) -> Section:
    """Times the report of `cells` random cells in `folder`, from reading scores.csv to the last figure."""
    scores, rows = random_scores(cells), {}
    write_scores(scores, folder)
    for logger in (LoggerSettings("csv"), LoggerSettings("wandb", "offline")):
        settings = ReportSettings([folder], group_by=["attention"], reference="rule_0", logger=logger)
        started, cpu_started = time.perf_counter(), time.process_time()
        with contextlib.redirect_stdout(io.StringIO()):
            report(settings)
        seconds = {"seconds": time.perf_counter() - started, "CPU-seconds": time.process_time() - cpu_started}
        rows[logger.name] = {"cells": len(scores), **seconds}
    caption = (
        f"A report of {RULES} groups with {SEEDS} seeds each, clean and with outliers, tested against a reference. "
        "CPU-seconds leave out W&B's helper process."
    )
    table = pd.DataFrame.from_dict(rows, "index").rename_axis("logger")
    return Section("A large report", [Table("report_speed", caption, table, True)])
