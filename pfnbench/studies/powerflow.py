"""PFNs trained on synthetic functions alone, against GPs and least squares on 64-dimensional power flow."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from pfnbench.baselines.gp import FittedGP
from pfnbench.estimators import PFNRegressor
from pfnbench.report import figures
from pfnbench.report.document import Picture, Section, Table
from pfnbench.report.statistics import normalise, per_dataset, pooled
from pfnbench.studies.study import Scores, Study, labelled
from pfnbench.tasks.powerflow import scenarios

COLUMNS = {
    "mae": "MAE",
    "worst_mae": "worst bus MAE",
    "mse": "MSE",
    "r2": "R²",
    "coverage": "90% coverage",
    "fit_s": "fit s",
    "predict_s": "predict s",
}
SHIPPED, PER_BUS, SHARED = "powerflow", "32 GPs", "shared GP"
GP_OPTIONS = {"kernel": "rbf", "tolerance": 1e-5, "spread": 3.0}
SHOWN_BUSES = (18, 33)


def score(study: Study, name: str, runs: Mapping[str, Path], rivals: list[str], *settings: Mapping) -> Scores:
    options = {
        f"options.{label}.{key}": value
        for label in ("per_bus", "shared")
        for key, value in GP_OPTIONS.items()
        if label in rivals
    }
    options |= {"options.shared.shared": True} if "shared" in rivals else {}
    methods = [*labelled(runs), *({rival: "gp"} if rival in ("per_bus", "shared") else rival for rival in rivals)]
    return study.evaluate(name, methods, {"suite": "powerflow"}, *settings, options)


def cells_of(scores: Scores) -> pd.DataFrame:
    cells = scores.cells
    cells[["method", "entry"]] = cells[["method", "entry"]].replace({"per_bus": PER_BUS, "shared": SHARED})
    return cells


def error_table(cells: pd.DataFrame) -> pd.DataFrame:
    table = cells.groupby(["dataset", "entry"])[list(COLUMNS)].mean().rename(columns=COLUMNS)
    table.insert(4, "norm. RMSE", normalise(per_dataset(pooled(cells), "rmse")).stack())
    return table.rename_axis(["scenario", "method"]).sort_values(["scenario", "MAE"])


def speed_table(repeats: list[pd.DataFrame]) -> pd.DataFrame:
    """Medians over the repeats. Each ratio is taken within one repeat."""
    seconds = pd.DataFrame([cells.groupby("entry")["seconds"].mean() for cells in repeats])
    ratios = {rival: seconds.rdiv(seconds[rival], axis=0) for rival in (PER_BUS, SHARED, "least_squares")}
    table = {"seconds": seconds.median(), "fastest": seconds.min(), "slowest": seconds.max()}
    table |= {f"times faster than {rival}": ratio.median() for rival, ratio in ratios.items()}
    return pd.DataFrame(table).rename_axis("method").sort_values("seconds")


def context_size_figure(cells: pd.DataFrame) -> Picture:
    parts = cells["dataset"].str.extract(r"load_(?P<range>.+)_rows_(?P<size>\d+)").astype({"size": int})
    panels = {
        "heavy" if load == "heavy" else f"±{load}%": {
            name: line.set_index("size")["mae"].sort_index() for name, line in group.groupby("entry")
        }
        for load, group in sorted(cells.join(parts).groupby("range"), key=lambda item: (len(item[0]), item[0]))
    }
    return Picture(
        "context_size",
        "Mean absolute error over the buses.",
        figures.curves(panels, "context rows", "MAE, p.u.", yscale="log"),
    )


def density_figure(rows: int, seed: int) -> Picture:
    task = scenarios(30, rows, 3, seed, SHOWN_BUSES)
    train, test = task.folds[0]
    rivals = {"shipped PFN": PFNRegressor(SHIPPED), "GP": FittedGP(**GP_OPTIONS).build(task, seed, 1)}  # type: ignore[arg-type]
    offsets = np.linspace(-60, 60, 601)
    figure, panels = figures.canvas(10, 4.6, 2, 3, sharex=True)
    for (name, estimator), colour in zip(rivals.items(), figures.COLOURS, strict=False):
        estimator.fit(task.x.iloc[train], task.y[train])
        densities = np.exp(
            estimator.predict_log_density(task.x.iloc[test], task.y[test] + 1e-6 * offsets[:, None, None])
        )
        for panel, (bus, sample) in zip(panels, np.ndindex(2, 3), strict=True):
            panel.plot(offsets, densities[:, sample, bus] * 1e-6, color=colour, label=name)
            panel.axvline(0, color="black", linewidth=0.8, linestyle=":")
            panel.set_title(f"bus {SHOWN_BUSES[bus]}, true {task.y[test][sample, bus]:.5f} p.u.", fontsize=10)
    figure.supxlabel("voltage minus the true voltage, millionths of a p.u.", fontsize=10)
    figure.supylabel("density", fontsize=10)
    figures.legend(figure)
    return Picture(
        "densities", f"Predictive densities for three test samples, at ±30% and {rows} context rows.", figure
    )


def boosters_section(cells: pd.DataFrame) -> Section:
    table = error_table(cells)
    table["candidates"] = cells.set_index(["dataset", "entry"])["candidates"].rename_axis(table.index.names)
    return Section("Boosted trees", [Table("boosters", "Tuned boosters, one model a bus.", table, True)])


@dataclass(frozen=True)
class Planned:
    choice: Scores
    scenarios: list[Scores]
    boosters: Scores | None
    timings: list[Scores]


def plan(study: Study) -> Planned:
    settings = study.settings
    runs, rivals = study.train(settings.models), [SHIPPED, *settings.rivals, "shared"]
    with_boosters = [SHIPPED, *settings.rivals, *settings.boosters]
    return Planned(
        score(study, "choice", runs, ["least_squares"], settings.choice, {"seed": 1}),
        [
            score(study, "scenarios", runs, rivals, settings.scenarios),
            score(study, "scenarios", {}, ["per_bus"], settings.scenarios, settings.with_gps),
        ],
        score(study, "boosters", {}, with_boosters, settings.scenarios, settings.with_boosters)
        if settings.boosters
        else None,
        [
            score(study, f"timing_{repeat}", runs, [*rivals, "per_bus"], settings.scenarios, settings.timing)
            for repeat in range(settings.timing_repeats)
        ],
    )


def sections(study: Study, planned: Planned) -> list[Section]:
    rows, seed = max(study.settings.scenarios["suite.rows"]), study.command.seed
    cells = pd.concat(map(cells_of, planned.scenarios), ignore_index=True)
    largest = error_table(cells[cells["dataset"].str.endswith(f"_rows_{rows}")])
    accuracy: list[Table | Picture] = [
        Table("errors", f"Errors in p.u., with {rows} context rows.", largest, True),
        context_size_figure(cells),
        Table("errors_all", "Every load range and context size.", error_table(cells)),
    ]
    boosters = [boosters_section(cells_of(planned.boosters))] if planned.boosters else []
    repeats = list(map(cells_of, planned.timings))
    caption = (
        "Seconds to fit, and to predict every bus with standard deviations (least squares has none): "
        f"the median of {len(repeats)} runs, one method at a time."
    )
    chosen = Table("choice", "On scenarios that are used nowhere else.", error_table(cells_of(planned.choice)))
    return [
        Section("Accuracy", accuracy),
        Section("Speed", [Table("speed", caption, speed_table(repeats), True)]),
        Section("Uncertainty", [density_figure(rows, seed)]),
        *boosters,
        Section("Choosing the shipped model", [chosen]),
    ]
