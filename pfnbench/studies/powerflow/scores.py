"""What the study's parts share: the rivals, their names, and the table of errors."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import pandas as pd

from pfnbench.report.document import Section, Table
from pfnbench.scoring import METRICS
from pfnbench.studies.study import Scores, Study, labelled

SHIPPED, PER_BUS, SHARED, LINEAR, SOLVER = "powerflow", "32 GPs", "shared GP", "least squares", "exact solver"
NAMES = {"per_bus": PER_BUS, "shared_gp": SHARED, "least_squares": LINEAR, "solver": SOLVER}
MAE, COVERAGE = METRICS["mae"].label, METRICS["coverage"].label
FORMATS = {MAE: ".2e", METRICS["worst_mae"].label: ".2e", METRICS["r2"].label: ".4f", COVERAGE: ".3f", "seconds": ".2f"}
Sections = Callable[[], list[Section]]


def score(study: Study, name: str, runs: Mapping[str, Path], rivals: Sequence[str], *settings: Mapping) -> Scores:
    """The rival `per_bus` is the method `shared_gp` with a kernel for each output."""
    methods = [*labelled(runs), *({rival: "shared_gp"} if rival == "per_bus" else rival for rival in rivals)]
    options = {"options.per_bus.shared": False} if "per_bus" in rivals else {}
    return study.evaluate(name, methods, {"suite": "powerflow"}, *settings, options)


def score_seeds(
    study: Study, name: str, runs: Mapping[str, Path], rivals: Sequence[str], *settings: Mapping
) -> list[Scores]:
    """On fresh scenarios for each of the study's seeds."""
    own = study.settings
    return [score(study, f"{name}_{n}", runs, rivals, own.scenarios, *settings, {"seed": n}) for n in own.seeds]


def cells_of(*scores: Scores) -> pd.DataFrame:
    """With each task's network, kind of output, load range, context rows and noise."""
    frames = []
    for own in scores:
        facts = {
            task.name: {name: getattr(task, name) for name in ("output", "load_range", "noise")}
            | {"network": task.network.name, "context": len(task.folds[0][0])}  # type: ignore[attr-defined]
            for task in own.study.suite(own.settings).tasks
        }
        frames.append(own.cells.join(pd.DataFrame.from_dict(facts, "index"), "dataset"))
    cells = pd.concat(frames, ignore_index=True)
    # From the narrowest range to the widest, and then heavy.
    cells = cells.sort_values("load_range", key=lambda ranges: pd.to_numeric(ranges, errors="coerce"), kind="stable")
    cells[["method", "entry"]] = cells[["method", "entry"]].replace(NAMES)
    return cells.assign(range=cells["load_range"].map(range_label))


def range_label(load_range: float | str) -> str:
    return load_range if isinstance(load_range, str) else f"±{load_range:g}%"


def error_table(cells: pd.DataFrame, by: Sequence[str] = ("dataset",), over: Sequence[str] = ()) -> pd.DataFrame:
    """Means over the seeds, for each method within each group. `over` names methods whose MAE divides the others'."""
    columns = {name: METRICS[name].label for name in ("mae", "worst_mae", "r2", "coverage")} | {"seconds": "seconds"}
    table = cells.groupby([*by, "entry"], sort=False)[list(columns)].mean().rename(columns=columns)
    for place, rival in enumerate(over, 1):
        theirs = table[MAE].xs(rival, level="entry").reindex(table.index.droplevel("entry"))
        table.insert(place, f"over {rival}", table[MAE] / theirs.to_numpy())
    groups = table.groupby(list(by), sort=False).ngroup()
    order = pd.DataFrame({"group": groups, "error": table[MAE]}).sort_values(["group", "error"]).index
    return table.loc[order].rename_axis([*by, "method"])


def as_table(name: str, caption: str, frame: pd.DataFrame, headline: bool = True) -> Table:
    ratios = {column: ".3f" for column in frame if column.startswith("over ")}
    return Table(name, caption, frame, headline, formats=FORMATS | ratios)
