"""The networks of the slides on decoupled-value attention, trained for doubling budgets until they stop gaining."""

from pathlib import Path

import pandas as pd

from pfnbench.report import figures
from pfnbench.report.document import Items, Picture, Section
from pfnbench.report.uncertainty import half_width
from pfnbench.studies.powerflow.scores import MAE, Sections, as_table, cells_of, error_table, score_seeds
from pfnbench.studies.study import Study

# A curve has flattened once twice the training gains fewer nats than this.
FLAT_GAIN = 0.05
# Our reading of "about 1e-3, at about 80 times the speed of per-bus GPs".
CLAIMED_MAE, CLAIMED_SPEED = 1.5e-3, 60


def verdict(margins: pd.Series) -> str:
    """Whether a margin is above zero, by its 95% interval over the seeds."""
    if margins.mean() - half_width(margins) > 0:
        return "holds"
    return "fails" if margins.mean() + half_width(margins) < 0 else "inconclusive"


def slides(study: Study) -> Sections:
    settings = study.settings
    budgets = {
        f"{name} {minutes:g}min": (name, minutes) for name, own in settings.minutes.items() for minutes in sorted(own)
    }
    runs = study.train(
        {
            label: {**settings.slide_training, **settings.models[name], "trainer.max_minutes": minutes}
            for label, (name, minutes) in budgets.items()
        }
    )
    scores = score_seeds(study, "slides", runs, ["least_squares", "mean", "solver"], settings.slides)

    def sections() -> list[Section]:
        cells = cells_of(*scores)
        curves = {label: _curve(folder) for label, folder in runs.items()}
        final = pd.Series({label: curve.iloc[-1] for label, curve in curves.items()})
        gains = -final.groupby(lambda label: budgets[label][0]).diff().dropna()
        trained = cells[cells["entry"].isin(runs)].groupby("entry")["mae"]
        table = error_table(cells, ["range"]).droplevel("range")
        table["gain from doubling"] = gains
        table["flat"] = (gains < FLAT_GAIN).map({True: "yes", False: "no"})
        table[f"{MAE} below {CLAIMED_MAE:g}"] = trained.apply(lambda errors: verdict(CLAIMED_MAE - errors))
        caption = (
            "The slides' networks, by CPU-minutes of training. The gain is in validation NLL, over the run of the "
            f"budget before; below {FLAT_GAIN} nats it counts as flat."
        )
        figure = figures.curves({"": curves}, "CPU-minutes", "validation NLL")
        items: Items = [
            as_table("slides", caption, table),
            Picture("slide_curves", "On the networks' own prior.", figure),
        ]
        return [Section("The slides' networks", items)]

    return sections


def _curve(folder: Path) -> pd.Series:
    curve = pd.read_csv(folder / "curve.csv")
    return curve["nll"].set_axis(curve["cpu_seconds"] / 60)
