"""Every method's time to fit and to predict, in one process and on one thread."""

import time
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

import numpy as np
import pandas as pd
import torch
from threadpoolctl import threadpool_limits

from pfnbench.estimators import PFNRegressor
from pfnbench.harness.methods import resolve_methods
from pfnbench.harness.settings import EvaluateSettings
from pfnbench.models import load_model
from pfnbench.report.document import Section, Table
from pfnbench.studies.powerflow.parts import with_rounds
from pfnbench.studies.powerflow.scores import LINEAR, MAE, NAMES, PER_BUS, SHIPPED, SOLVER, Sections, range_label
from pfnbench.studies.powerflow.slides import CLAIMED_SPEED, verdict
from pfnbench.studies.study import Study
from pfnbench.tasks.powerflow import PowerFlowTask, scenarios
from pfnbench.training.prepare import prepare

# A quick method is run again, for the median, until it has had this long or this many runs.
ENOUGH_SECONDS, MOST_RUNS = 1.0, 5
PANDAPOWER_SCENARIOS = 20


def _timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """Processor time, which other jobs disturb far less than they do the wall clock."""
    seconds: list[float] = []
    while sum(seconds) < ENOUGH_SECONDS and len(seconds) < MOST_RUNS:
        started = time.process_time()
        result = work()
        seconds.append(time.process_time() - started)
    return median(seconds), result


def _measure(name: str, estimator: Any, task: PowerFlowTask) -> dict[str, Any]:
    (train, test), plain = task.folds[0], name in (LINEAR, SOLVER)
    fit_s, _ = _timed(partial(estimator.fit, task.x.iloc[train], task.y[train]))
    predict_s, answer = _timed(partial(estimator.predict, task.x.iloc[test], **({} if plain else {"return_std": True})))
    error = np.abs((answer if plain else answer[0]) - task.y[test]).mean()
    return {"method": name, "fit s": fit_s, "predict s": predict_s, "seconds": fit_s + predict_s, MAE: error}


def _estimators(study: Study, task: PowerFlowTask, names: list[Any]) -> dict[str, Any]:
    options = {"per_bus": {"shared": False}} if {"per_bus": "shared_gp"} in names else {}
    methods = resolve_methods(EvaluateSettings(methods=names, options=options))
    estimators = {NAMES.get(name, name): method.build(task, 0, 1) for name, method in methods.items()}
    for rounds in study.settings.fewer_rounds:
        model: Any = load_model(SHIPPED)
        model.rounds = rounds
        estimators[with_rounds(rounds)] = PFNRegressor(model, "cpu")
    return estimators


def _task(study: Study, seed: int, load_range: float | str, network: str) -> PowerFlowTask:
    own = study.settings.scenarios
    sizes = (max(own["suite.rows"]), own["suite.test_rows"])
    return scenarios(load_range, *sizes, study.command.seed + seed, own.get("suite.buses"), network)


def speed_table(study: Study) -> pd.DataFrame:
    """Medians over the seeds, and the mean MAE. Each ratio is taken within one seed."""
    own = study.settings
    values = {study.out / name: study.training_values({**own.slide_training, **own.models[name]}) for name in own.timed}
    # A network takes as long before training as after it.
    untrained = {name: prepare(run).model for name, run in zip(own.timed, study.training_settings(values), strict=True)}
    records = []
    for seed in own.seeds:
        task = _task(study, seed, 30, "case33bw")
        estimators = _estimators(
            study, task, [SHIPPED, {"per_bus": "shared_gp"}, "shared_gp", "least_squares", "solver"]
        )
        estimators |= {name: PFNRegressor(model, "cpu") for name, model in untrained.items()}
        measured = pd.DataFrame(_measure(*pair, task) for pair in estimators.items()).set_index("method")
        records.append(measured.assign(speed=measured.loc[PER_BUS, "seconds"] / measured["seconds"]))
    by_method = pd.concat(records).groupby("method")
    table = by_method[["seconds", "fit s", "predict s"]].median()
    table[f"times faster than {PER_BUS}"] = by_method["speed"].median()
    table["lowest"], table["highest"] = by_method["speed"].min(), by_method["speed"].max()
    table[MAE] = by_method[MAE].mean().drop(list(untrained))
    verdicts = by_method["speed"].apply(lambda speeds: verdict(speeds - CLAIMED_SPEED))
    table[f"over {CLAIMED_SPEED} times"] = verdicts[list(untrained)]
    return table.sort_values("seconds")


def networks_table(study: Study) -> pd.DataFrame:
    rows = {}
    for network, load_range in study.settings.timed_networks.items():
        if load_range is None:
            continue
        task = _task(study, 0, load_range, network)
        estimators = _estimators(study, task, [SHIPPED, "solver"])
        few = task.x.to_numpy()[:PANDAPOWER_SCENARIOS]
        rows[network, range_label(load_range)] = {
            "inputs": task.x.shape[1],
            **{name: _measure(name, estimator, task)["seconds"] for name, estimator in estimators.items()},
            "pandapower": _timed(partial(task.network.solve_with_pandapower, few))[0]
            / len(few)
            * len(task.folds[0][1]),
        }
    return pd.DataFrame.from_dict(rows, "index").rename_axis(["network", "range"])


def timing(study: Study) -> Sections:
    def sections() -> list[Section]:
        threads = torch.get_num_threads()
        with threadpool_limits(1):
            torch.set_num_threads(1)
            try:
                networks, speed = networks_table(study), speed_table(study)
            finally:
                torch.set_num_threads(threads)
        caption = (
            "CPU-seconds to fit, and to predict every bus at ±30% with standard deviations (least squares and the "
            f"solver have none): the median, lowest and highest of {len(study.settings.seeds)} seeds."
        )
        ratios = dict.fromkeys([f"times faster than {PER_BUS}", "lowest", "highest"], ".0f")
        formats = ratios | dict.fromkeys(["seconds", "fit s", "predict s"], ".3f") | {MAE: ".2e"}
        across = (
            "CPU-seconds for the voltage magnitudes of all test rows. A surrogate's include its fit, but not the "
            f"solving of its context. pandapower's are scaled up from {PANDAPOWER_SCENARIOS} scenarios."
        )
        tables = [Table("speed", caption, speed, True, formats=formats), Table("solvers", across, networks, True)]
        return [Section("Speed", tables)]

    return sections
