"""Time and memory. Run it on an idle machine."""

import resource
import sys
import time
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.datasets import make_classification, make_friedman1
from threadpoolctl import threadpool_limits

from pfnbench.harness.methods import TrainedModel, resolve_methods
from pfnbench.models.storage import read_record, shipped_models
from pfnbench.priors import generator_for
from pfnbench.report.document import Section, Table
from pfnbench.runs.config import CONF, build, compose_config
from pfnbench.runs.worker import Worker
from pfnbench.studies.runner import Study
from pfnbench.tasks import Task
from pfnbench.tasks.powerflow import ieee33, reference_voltages


def timed(function: Any, *arguments: Any) -> float:
    started = time.perf_counter()
    function(*arguments)
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - started


def time_fit(method: Any, rows: int, features: int, classes: int, threads: int) -> dict[str, float]:
    """Predicts a tenth as many rows as it fits."""
    total = rows + rows // 10
    if classes:
        x, y = make_classification(total, features, n_informative=features // 2, n_classes=classes, random_state=0)
    else:
        x, y = make_friedman1(total, features, noise=1, random_state=0)
    frame = pd.DataFrame(x)
    estimator = method.build(Task("speed", "classification" if classes else "regression", frame, y, []), 0, threads)
    threadpool_limits(threads)
    torch.set_num_threads(threads)
    return {
        "fit s": timed(estimator.fit, frame[:rows], y[:rows]),
        "predict s": timed(estimator.predict, frame[rows:]),
        "one more query s": timed(estimator.predict, frame[-1:]),
    }


def measure_fit(method: Any, *size_and_threads: int) -> dict[str, float]:
    """Runs in a fresh process, so that its peak memory is this table's."""
    seconds = time_fit(method, *size_and_threads)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return seconds | {"peak GB": peak / 1e9}


def shape_of(size: Any) -> dict[str, int]:
    return {"rows": size.rows, "features": size.features, "classes": size.classes}


def size_table(study: Study) -> pd.DataFrame:
    rows, worker = [], Worker()
    for size in study.settings.sizes:
        config = compose_config("evaluate") | {"methods": list(size.methods)}
        for name, method in resolve_methods(config, [CONF]).items():
            shape = shape_of(size)
            rows.append(
                shape
                | {"method": name}
                | worker.call(measure_fit, method, *shape.values(), study.settings.threads, seconds=7200)
            )
            worker.stop()
    return pd.DataFrame(rows)


def real_tables(study: Study) -> pd.DataFrame:
    settings = {"suite": "folder", "folds": 1, "workers": 1, "threads": study.settings.threads}
    seconds = study.evaluate("tables", ["kernel", "catboost"], settings).pivot_table("seconds", "dataset", "method")
    seconds["speed-up"] = seconds["catboost"] / seconds["kernel"]
    return seconds.agg(["min", "median", "max"]).rename_axis(index="over tables", columns=None)


def throughput_table(study: Study) -> pd.DataFrame:
    rows = {}
    for name, settings in study.settings.models.items():
        record = read_record(study.train(name.replace(" ", "_"), settings) / "model.safetensors")
        training, prior = record["training"], build(compose_config("train", [f"prior={settings['prior']}"])["prior"])
        draws = training["steps"] * record["config"]["trainer"]["draws"]
        with threadpool_limits(1):
            sampling = sum(timed(prior.sample, generator_for("speed", draw)) for draw in range(draws))
        rate, share = training["tables"] / training["seconds"], sampling / training["seconds"]
        rows[name] = {
            "prior": settings["prior"],
            "weights": training["weights"],
            "tables a second": rate,
            "share spent sampling": share,
        }
    return pd.DataFrame.from_dict(rows, "index").rename_axis("model")


def solver_table(scenarios: int) -> pd.DataFrame:
    feeder = ieee33()
    loads, few = feeder.sample_loads(30, scenarios, np.random.default_rng(0)), max(2, scenarios // 200)
    reference_voltages(loads[:1])
    rates = {
        "batched": scenarios / timed(feeder.voltages, loads),
        "pandapower": few / timed(reference_voltages, loads[:few]),
    }
    return pd.Series(rates).rename_axis("solver").to_frame("scenarios a second")


def gpu_size_table(study: Study) -> pd.DataFrame:
    rows = []
    for size in study.settings.sizes:
        shape = shape_of(size)
        for name in (name for name in size.methods if name in shipped_models()):
            method = TrainedModel.load(name, "cuda")
            torch.cuda.reset_peak_memory_stats()
            fit = partial(time_fit, method, **shape, threads=study.settings.threads)
            fit()  # the first fit loads CUDA's libraries
            seconds = fit()
            rows.append(shape | {"method": name} | seconds | {"GPU GB": torch.cuda.max_memory_allocated() / 1e9})
    return pd.DataFrame(rows)


def gpu_throughput_table(study: Study) -> pd.DataFrame:
    rates = {}
    for name, settings in study.settings.gpu_models.items():
        folder = study.train(f"gpu {name}", {**study.settings.gpu_training, **settings})
        second_half = pd.read_csv(folder / "curve.csv").diff().iloc[-1]
        rates[name] = second_half["tables"] / second_half["seconds"]
    return pd.Series(rates).rename_axis("model").to_frame("tables a second")


def gpu(study: Study) -> list[Section]:
    if not torch.cuda.is_available():
        raise ValueError("The part gpu needs CUDA, and PyTorch finds none here.")
    tables = [
        Table("gpu_sizes", "Synthetic numeric tables; the second of two fits.", gpu_size_table(study), True),
        Table("gpu_throughput", "Training, over the second half of a short run.", gpu_throughput_table(study), True),
    ]
    return [Section(f"On one {torch.cuda.get_device_name()}", tables)]


def cpu(study: Study) -> list[Section]:
    caption = f"Synthetic numeric tables, on {study.settings.threads} threads. Memory is the whole process's."
    fits = [Table("sizes", caption, size_table(study), True)]
    if study.config["data"]:
        fits.append(
            Table("real_tables", "Seconds to fit and predict one fold of each table.", real_tables(study), True)
        )
    return [
        Section("Fit and predict", fits),
        Section("Training", [Table("throughput", "On one thread.", throughput_table(study), True)]),
        Section("Power flow", [Table("solver", "Loads within ±30%.", solver_table(study.settings.scenarios), True)]),
    ]


def run(study: Study) -> list[Section]:
    return [section for part in (cpu, gpu) if part.__name__ in study.settings.parts for section in part(study)]
