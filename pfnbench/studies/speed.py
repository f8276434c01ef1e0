"""Time and memory. Run it on an idle machine."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from threadpoolctl import threadpool_limits

from pfnbench.harness.cells import Workers
from pfnbench.harness.evaluate import Evaluation, score
from pfnbench.harness.methods import TrainedModel, resolve_methods
from pfnbench.harness.settings import EvaluateSettings
from pfnbench.models.storage import shipped_models
from pfnbench.report.document import Section, Table
from pfnbench.settings.config import configure
from pfnbench.studies import encoding_speed, interface_speed, report_speed, training_speed
from pfnbench.studies.fit_speed import Size, size_table, time_fit, timed
from pfnbench.studies.study import Scores, Study

Measure = Callable[[], Section]


def size_of(entry: Any) -> Size:
    return Size(entry.rows, entry.features, entry.classes)


def _methods(study: Study, names: Any) -> dict[str, Any]:
    return resolve_methods(EvaluateSettings(methods=list(names), config_dirs=study.config_dirs))


def real_tables_table(scores: Scores) -> pd.DataFrame:
    seconds = scores.cells.pivot_table("seconds", "dataset", "method", "median")
    seconds["speed-up"] = seconds["catboost"] / seconds["kernel"]
    return seconds.agg(["min", "median", "max"]).rename_axis(index="over tables", columns=None)


def overhead_table(evaluations: list[EvaluateSettings]) -> pd.DataFrame:
    """All the time that an evaluation takes in a fresh folder, less that of its fits and their predictions."""
    rows = {}
    for settings in evaluations:
        with tempfile.TemporaryDirectory(dir=settings.out) as folder, Workers() as workers:
            first = timed(score, Evaluation.plan(replace(settings, out=f"{folder}/first", folds=1)), workers)
            started = time.perf_counter()
            cells = score(Evaluation.plan(replace(settings, out=f"{folder}/all")), workers)
            seconds = time.perf_counter() - started
        if (cells["status"] != "ok").any():
            raise ValueError(f"Cells of {settings.methods[0]} failed, so their time means nothing.")
        mean_ms = 1000 * cells[["fit_s", "predict_s", "distribution_s"]].mean()
        rows[settings.methods[0], cells["dataset"].iloc[0]] = {
            "cells": len(cells),
            "overhead, ms": 1000 * seconds / len(cells) - mean_ms.sum(),
            "fit and predict, ms": mean_ms["fit_s"] + mean_ms["predict_s"],
            "quantiles and densities, ms": mean_ms["distribution_s"],
            "first cell, s": first,
        }
    return pd.DataFrame.from_dict(rows, "index").rename_axis(["method", "table"])


def gpu_size_table(study: Study) -> pd.DataFrame:
    rows = []
    for size in study.settings.sizes:
        shape = asdict(size_of(size))
        for name in (name for name in size.methods if name in shipped_models()):
            method = TrainedModel.load(name, "cuda")
            torch.cuda.reset_peak_memory_stats()
            fit = partial(time_fit, method, size_of(size), study.settings.threads)
            fit()  # the first fit loads CUDA's libraries
            seconds = fit()
            rows.append(shape | {"method": name} | seconds | {"GPU GB": torch.cuda.max_memory_allocated() / 1e9})
    return pd.DataFrame(rows)


def sizes(study: Study) -> Measure:
    threads = study.settings.threads
    listed = [
        (size_of(size), _methods(study, size.methods), size.get("repeats", study.settings.repeats))
        for size in study.settings.sizes
    ]
    caption = (
        f"Medians on synthetic numeric tables, on {threads} threads. The speed-up is CatBoost's time to fit and "
        "predict over the method's. The score is the accuracy, or R² for zero classes. Memory is the whole process's."
    )
    return lambda: Section("Fit and predict", [Table("sizes", caption, size_table(listed, threads), True)])


def real_tables(study: Study) -> Measure:
    settings = {"suite": "folder", "folds": study.settings.real_folds, "workers": 1, "threads": study.settings.threads}
    scores = study.evaluate("tables", ["kernel", "catboost", "lightgbm"], settings)
    caption = "Seconds to fit and predict a fold of each table, as the median over its folds."
    return lambda: Section("Real tables", [Table("real_tables", caption, real_tables_table(scores), True)])


def interfaces(study: Study) -> Measure:
    settings, own = study.settings, study.settings.interfaces

    def measure() -> Section:
        fitted = [(size.rows, size.queries) for size in own.fitted]
        with tempfile.TemporaryDirectory(dir=study.out) as folder:
            table = interface_speed.interface_table(
                list(own.file_rows), fitted, own.demo, settings.threads, settings.repeats, Path(folder)
            )
        return Section("Other calls", [Table("interfaces", interface_speed.CAPTION, table, True)])

    return measure


def throughput(study: Study) -> Measure:
    return training_speed.declare(study, "throughput", study.settings.models)


def overhead(study: Study) -> Measure:
    own = study.settings.overhead
    shared = {"splits": own.cells, "folds": None, "workers": 1, "out": study.out}
    evaluations = [
        configure(EvaluateSettings, shared | {"methods": [method], "suite.only": [table]})
        for method in own.methods
        for table in own.tables
    ]
    caption = (
        "Means over the cells of an evaluation with one worker. The overhead is all that is not the method's own work: "
        "planning, sending the table, every metric, and writing to disk. A first cell also starts the worker."
    )
    return lambda: Section("A cell's overhead", [Table("overhead", caption, overhead_table(evaluations), True)])


def report(study: Study) -> Measure:
    def measure() -> Section:
        with tempfile.TemporaryDirectory(dir=study.out) as folder:
            return report_speed.section(study.settings.report_cells, Path(folder))

    return measure


def encoding(study: Study) -> Measure:
    def measure() -> Section:
        with threadpool_limits(1):
            table = encoding_speed.encoding_table(list(study.settings.encoded_rows))
        return Section("Encoding a table", [Table("encoding", encoding_speed.CAPTION, table, True)])

    return measure


def gpu(study: Study) -> Measure:
    if not torch.cuda.is_available():
        raise ValueError("The part gpu needs CUDA, and PyTorch finds none here.")
    title, caption = f"On one {torch.cuda.get_device_name()}", "Synthetic numeric tables; the second of two fits."
    return lambda: Section(title, [Table("gpu_sizes", caption, gpu_size_table(study), True)])


def plan(study: Study) -> list[Measure]:
    """The part `cpu` stands for all but `gpu`; `real_tables` is among them if there is a folder of tables."""
    parts = {
        part.__name__: part for part in (sizes, real_tables, interfaces, throughput, overhead, report, encoding, gpu)
    }
    chosen = set(study.parts("cpu", *parts))
    if "cpu" in chosen:
        chosen |= parts.keys() - ({"gpu"} if study.command.data else {"gpu", "real_tables"})
    return [part(study) for name, part in parts.items() if name in chosen]


def sections(study: Study, planned: list[Measure]) -> list[Section]:
    return [measure() for measure in planned]
