"""The slides' seven claims, each as a number with a spread and a verdict."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pfnbench.report.uncertainty import half_width

VA, DVA = "transformer va", "transformer dva"
ORDER = [DVA, f"{DVA} linear", VA, f"{VA} linear"]
Statistic = Callable[[pd.Series], float]


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    over: str

    @classmethod
    def over_seeds(cls, values: pd.Series) -> "Estimate":
        return cls(values.mean(), values.mean() - half_width(values), values.mean() + half_width(values), "seeds")

    def __str__(self) -> str:
        return (
            f"{self.value:.3g}"
            if np.isnan(self.low)
            else f"{self.value:.3g} ({self.low:.3g} to {self.high:.3g} over {self.over})"
        )

    def within(self, low: float = -np.inf, high: float = np.inf) -> bool | None:
        """None when the interval allows either answer."""
        if self.low > low and self.high < high:
            return True
        return False if self.high < low or self.low > high else None


def estimate(cells: pd.DataFrame, dimensions: int, statistic: Statistic) -> Estimate:
    """`statistic` takes each variant's mean KL. With one seed, the interval resamples the test functions instead."""
    table = cells[cells["dimensions"] == dimensions].pivot_table("kl", ["seed", "dataset"], "variant")
    table = table.groupby("dataset").transform(lambda column: column.ffill())  # the references have no seeds
    if table.index.get_level_values("seed").nunique() > 1:
        return Estimate.over_seeds(table.groupby("seed").mean().apply(statistic, axis=1))
    draws = [statistic(table.sample(frac=1, replace=True, random_state=draw).mean()) for draw in range(200)]
    low, high = np.quantile(draws, [0.025, 0.975])
    return Estimate(statistic(table.mean()), low, high, "functions, one seed")


def _row(measure: str, estimates: dict[str, Estimate], answers: list[bool | None]) -> dict[str, str]:
    verdict = "fails" if False in answers else "holds" if all(answers) else "inconclusive at this budget"
    return {
        "our measure": measure,
        "ours": "; ".join(f"{name}: {value}" for name, value in estimates.items()),
        "verdict": verdict,
    }


def _by_width(
    cells: pd.DataFrame, widths: list[int], measure: str, statistic: Statistic, **bounds: float
) -> dict[str, str]:
    estimates = {f"{width}D": estimate(cells, width, statistic) for width in widths}
    return _row(measure, estimates, [value.within(**bounds) for value in estimates.values()])


def _gain(variant: str) -> Statistic:
    """The share of the exact GP's gain over the context mean."""
    return lambda kl: 1 - kl[variant] / kl["mean"]


def bias_cut(cells: pd.DataFrame, widths: list[int], dva: str = DVA) -> dict[str, str]:
    measure = "share of VA's KL that DVA removes: above 0.5"
    return _by_width(cells, widths, measure, lambda kl: 1 - kl[dva] / kl[VA], low=0.5)


def learns(cells: pd.DataFrame, widths: list[int], dva: str = DVA) -> dict[str, str]:
    measure = "share of the exact GP's gain over the mean that DVA gets: above 0.1"
    return _by_width(cells, widths, measure, _gain(dva), low=0.1)


def _failure_of_va(cells: pd.DataFrame, widths: list[int], dva: str = DVA) -> dict[str, str]:
    """Where DVA learns nothing either, the budget may be to blame."""
    estimates, answers = {}, []
    for width in widths:
        of_va, of_dva = (estimate(cells, width, _gain(variant)) for variant in (VA, dva))
        failed = of_va.within(high=0.1)
        estimates[f"{width}D"] = of_va
        answers.append(None if failed and not of_dva.within(low=0.1) else failed)
    measure = "share of the exact GP's gain over the mean that VA gets: below 0.1, where DVA's is above"
    return _row(measure, estimates, answers)


def localisation(pairs: pd.DataFrame) -> dict[str, str]:
    correlations = pairs.groupby(["attention", "seed"])[["distance", "weight"]].apply(
        lambda own: own["weight"].corr(own["distance"], "spearman")
    )
    va, dva = (Estimate.over_seeds(correlations[name]) for name in ("va", "dva"))
    measure = "rank correlation of weight with distance: below -0.3 for DVA, within ±0.3 for VA"
    return _row(measure, {"DVA": dva, "VA": va}, [dva.within(high=-0.3), va.within(-0.3, 0.3)])


def _power_flow(cells: pd.DataFrame, per_bus: str) -> dict[str, str]:
    ours, seconds = cells[cells["entry"].str.startswith(DVA)], cells.set_index("entry")["seconds"]
    error, speed = Estimate.over_seeds(ours["mae"]), Estimate.over_seeds(seconds[per_bus] / ours["seconds"])
    measure = "MAE below 1.5e-3, and over 60 times the speed of per-bus GPs, at ±30%"
    return _row(measure, {"MAE": error, "speed-up": speed}, [error.within(high=1.5e-3), speed.within(low=60)])


def claims_table(
    settings: dict, grid: pd.DataFrame, deciding: pd.DataFrame, pairs: pd.DataFrame, power: pd.DataFrame, per_bus: str
) -> pd.DataFrame:
    backbones = [f"{backbone} dva" for backbone in settings["backbones"]]
    rows = [
        bias_cut(deciding, settings["deciding"]),
        _failure_of_va(grid, settings["wide"]),
        localisation(pairs),
        _by_width(
            grid,
            settings["deciding"],
            "range of KL over backbones: below 0.15",
            lambda kl: np.ptp(kl[backbones]),
            high=0.15,
        ),
        _by_width(
            grid,
            settings["linear"],
            "smallest step in KL along that order: above 0",
            lambda kl: kl[ORDER].diff().min(),
            low=0,
        ),
        learns(grid, settings["wide"][-1:]),
        _power_flow(power, per_bus),
    ]
    return pd.DataFrame([dict(claim) | row for claim, row in zip(settings["claims"], rows, strict=True)])


def claims_by_reading(settings: dict, deciding: pd.DataFrame, wide: pd.DataFrame) -> pd.DataFrame:
    """The three claims that rest on 5D, 10D and 100D, for each of the `readings` of DVA."""
    claims, widest, rows = [claim["claim"] for claim in settings["claims"]], settings["wide"][-1:], {}
    for rule in settings["readings"]:
        dva = f"transformer {rule}"
        rows[rule, claims[0]] = bias_cut(deciding, settings["deciding"], dva)
        rows[rule, claims[1]] = _failure_of_va(wide, widest, dva)
        rows[rule, claims[5]] = learns(wide, widest, dva)
    return pd.DataFrame.from_dict(rows, "index").rename_axis(["reading", "claim"])
