"""The parts that score the shipped model. Each declares its evaluations, and returns what later makes its sections."""

import numpy as np
import pandas as pd

from pfnbench.estimators import PFNRegressor
from pfnbench.report import figures
from pfnbench.report.document import Items, Picture, Section
from pfnbench.studies.powerflow.scores import (
    COVERAGE,
    LINEAR,
    MAE,
    PER_BUS,
    SHARED,
    SHIPPED,
    SOLVER,
    Sections,
    as_table,
    cells_of,
    error_table,
    score,
    score_seeds,
)
from pfnbench.studies.study import Study
from pfnbench.tasks.powerflow import scenarios

SHOWN_BUSES = (18, 33)
RIVALS = [SHIPPED, "shared_gp", "least_squares", "solver"]


def with_rounds(rounds: int) -> str:
    return f"{SHIPPED}, rounds={rounds}"


def accuracy(study: Study) -> Sections:
    same_weights = {"init": SHIPPED, "prior": "smooth", "model": "steered", "trainer.max_steps": 0}
    same_weights |= {"trainer.validation_batches": 1}
    runs = study.train({n: same_weights | {"model.rounds": n} for n in study.settings.fewer_rounds}, "rounds_{}".format)
    fewer = {with_rounds(rounds): folder for rounds, folder in runs.items()}
    scores = score_seeds(study, "accuracy", fewer, [*RIVALS, "per_bus", "mean"], study.settings.accuracy)

    def sections() -> list[Section]:
        table = error_table(cells_of(*scores), ["range"], over=[PER_BUS])
        caption = f"Voltage magnitudes in p.u.: means over {len(scores)} seeds."
        return [Section("Accuracy", [as_table("errors", caption, table)])]

    return sections


def noise(study: Study) -> Sections:
    scores = score_seeds(study, "noise", {}, [SHIPPED, "least_squares", "solver"], study.settings.noise)

    def sections() -> list[Section]:
        cells = cells_of(*scores)
        cells["noise"] = cells["noise"].map("{:g}".format)
        means = error_table(cells, ["range", "noise"])
        ours, linear, solver = (means.xs(name, level="method") for name in (SHIPPED, LINEAR, SOLVER))
        by_seed = cells[cells["entry"] == SHIPPED].groupby(["range", "noise"])["coverage"]
        table = ours[[MAE, COVERAGE]].assign(
            **{"lowest seed": by_seed.min(), "highest seed": by_seed.max()},
            **{f"over {LINEAR}": ours[MAE] / linear[MAE], "solver's MAE": solver[MAE]},
            **{"seconds": ours["seconds"], "solver's seconds": solver["seconds"]},
        )
        caption = "The shipped model. Test rows are measured with noise too, so the solver's MAE is that of the noise."
        return [Section("Noise and coverage", [as_table("noise", caption, table)])]

    return sections


def networks(study: Study) -> Sections:
    scores = [
        own
        for name, settings in study.settings.networks.items()
        if settings is not None
        for own in score_seeds(study, name, {}, RIVALS, {"suite.network": name}, settings)
    ]

    def sections() -> list[Section]:
        table = error_table(cells_of(*scores), ["network", "output"], over=[LINEAR, SHARED])
        caption = "Magnitudes (vm) in p.u., angles (va) in degrees, and line loadings in percent."
        return [Section("Meshed networks", [as_table("networks", caption, table)])]

    return sections


def sizes(study: Study) -> Sections:
    scores = score(study, "sizes", {}, RIVALS, study.settings.scenarios, study.settings.sizes)

    def sections() -> list[Section]:
        cells = cells_of(scores)
        panels = {
            str(name): {str(method): line.set_index("context")["mae"] for method, line in group.groupby("entry")}
            for name, group in cells[cells["entry"] != SOLVER].sort_values("context").groupby("range")
        }
        figure = figures.curves(panels, "context rows", "MAE, p.u.", yscale="log")
        items: Items = [
            Picture("context_size", "Mean absolute error over the buses, on one seed.", figure),
            as_table("sizes", "The same, as a table.", error_table(cells, ["range", "context"]), headline=False),
            density_figure(int(cells["context"].max()), study.command.seed),
        ]
        return [Section("Context size and uncertainty", items)]

    return sections


def density_figure(rows: int, seed: int) -> Picture:
    task = scenarios(30, rows, 3, seed)
    (train, test), shown = task.folds[0], [bus - 2 for bus in SHOWN_BUSES]
    model = PFNRegressor(SHIPPED).fit(task.x.iloc[train], task.y[train])
    offsets = np.linspace(-5, 5, 401) * model.predict(task.x.iloc[test], return_std=True)[1][:, shown].max()
    densities = np.exp(model.predict_log_density(task.x.iloc[test], task.y[test] + offsets[:, None, None]))
    figure, panels = figures.canvas(9, 4, 2, 3, sharex=True)
    for panel, (bus, sample) in zip(panels, np.ndindex(2, 3), strict=True):
        panel.plot(offsets * 1e6, densities[:, sample, shown[bus]] * 1e-6, color=figures.COLOURS[0])
        panel.axvline(0, color="black", linewidth=0.8, linestyle=":")
        panel.set_title(f"bus {SHOWN_BUSES[bus]}, true {task.y[test][sample, shown[bus]]:.5f} p.u.", fontsize=10)
    figure.supxlabel("voltage minus the true voltage, millionths of a p.u.", fontsize=10)
    figure.supylabel("density", fontsize=10)
    return Picture("densities", f"Predictive densities of three test rows, at ±30% and {rows} context rows.", figure)


def boosters(study: Study) -> Sections:
    settings = study.settings
    scores = score(study, "boosters", {}, [*RIVALS, *settings.boosters], settings.scenarios, settings.tuning)

    def sections() -> list[Section]:
        cells: pd.DataFrame = cells_of(scores)
        table = error_table(cells, ["range"])
        table["candidates"] = cells.groupby(["range", "entry"])["candidates"].mean().rename_axis(table.index.names)
        return [Section("Boosted trees", [as_table("boosters", "Tuned boosters, one model a bus.", table)])]

    return sections
