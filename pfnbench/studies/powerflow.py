"""PFNs trained on synthetic functions alone, against GPs and least squares on 64-dimensional power flow."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from pfnbench.baselines.gp import FittedGP
from pfnbench.estimators import PFNRegressor
from pfnbench.report import figures
from pfnbench.report.document import Picture, Section, Table
from pfnbench.report.statistics import normalise, per_dataset, pooled
from pfnbench.studies.runner import Study, labelled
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


def score(study: Study, name: str, runs: Mapping[str, Path], rivals: list[str], *settings: Mapping) -> pd.DataFrame:
    options = {
        f"+options.{label}.{key}": value
        for label in ("per_bus", "shared")
        for key, value in GP_OPTIONS.items()
        if label in rivals
    }
    options |= {"+options.shared.shared": True} if "shared" in rivals else {}
    methods = [*labelled(runs), *({rival: "gp"} if rival in ("per_bus", "shared") else rival for rival in rivals)]
    cells = study.evaluate(name, methods, {"suite": "powerflow"}, *settings, options)
    cells[["method", "entry"]] = cells[["method", "entry"]].replace({"per_bus": PER_BUS, "shared": SHARED})
    return cells


def error_table(cells: pd.DataFrame) -> pd.DataFrame:
    table = cells.groupby(["dataset", "entry"])[list(COLUMNS)].mean().rename(columns=COLUMNS)
    table.insert(4, "norm. RMSE", normalise(per_dataset(pooled(cells), "rmse")).stack())
    return table.rename_axis(["scenario", "method"]).sort_values(["scenario", "MAE"])


def speed_table(cells: pd.DataFrame) -> pd.DataFrame:
    seconds = cells[cells["dataset"] == cells["dataset"][cells["entry"] == PER_BUS].iloc[0]].set_index("entry")[
        "seconds"
    ]
    ratios = {f"times faster than {rival}": seconds[rival] / seconds for rival in (PER_BUS, SHARED, "least_squares")}
    return pd.DataFrame({"seconds": seconds} | ratios).rename_axis("method").sort_values("seconds")


def context_size_figure(cells: pd.DataFrame) -> Picture:
    parts = cells["dataset"].str.extract(r"load_(?P<range>.+)_rows_(?P<size>\d+)").astype({"size": int})
    panels = {
        "heavy" if load == "heavy" else f"±{load}%": {
            name: line.set_index("size")["mae"].sort_index() for name, line in group.groupby("entry")
        }
        for load, group in cells.join(parts).groupby("range")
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


def run(study: Study) -> list[Section]:
    settings = study.settings
    runs = study.train_all(settings.models)
    choice = score(study, "choice", runs, ["least_squares"], settings.choice, {"seed": study.config["seed"] + 1})
    grid = score(study, "scenarios", runs, [SHIPPED, *settings.rivals], settings.scenarios)
    slow = score(
        study,
        "scenarios",
        runs,
        [SHIPPED, *settings.rivals, "per_bus", "shared"],
        settings.scenarios,
        settings.with_gps,
    )
    cells = pd.concat([grid, slow], ignore_index=True).drop_duplicates(["dataset", "entry"])
    caption = (
        "Seconds to fit, and to predict the means of all buses. On the way the GPs compute their standard deviations, "
        "and the PFNs their distributions, but not yet the standard deviations of those."
    )
    sections = [
        Section(
            "Accuracy",
            [
                Table("errors", "Errors in p.u., beside the GPs.", error_table(slow), True),
                context_size_figure(cells),
                Table("errors_all", "Every load range and context size.", error_table(cells)),
            ],
        ),
        Section("Speed", [Table("speed", caption, speed_table(slow), True)]),
        Section("Uncertainty", [density_figure(max(settings.scenarios["suite.rows"]), study.config["seed"])]),
        Section(
            "Choosing the shipped model",
            [Table("choice", "On scenarios that are used nowhere else.", error_table(choice))],
        ),
    ]
    if settings.boosters:
        trees = score(
            study,
            "boosters",
            {},
            [SHIPPED, *settings.rivals, *settings.boosters],
            settings.scenarios,
            settings.with_boosters,
        )
        sections.append(
            Section("Boosted trees", [Table("boosters", "Tuned boosters, one model a bus.", error_table(trees), True)])
        )
    return sections
