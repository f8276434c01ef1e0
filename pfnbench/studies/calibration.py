"""Bias and coverage, case by case, over the sweep of `suite=calibration`."""

import pandas as pd

from pfnbench.report.document import Section, Table
from pfnbench.studies.study import Scores, Study
from pfnbench.tasks.calibration import WITH_POINT_MASS

LOWEST_COVERAGE, HIGHEST_COVERAGE, MOST_STANDARD_ERRORS = 0.85, 0.96, 3


def by_case(cells: pd.DataFrame) -> pd.DataFrame:
    """Means over each case's draws, with their standard errors and what is amiss."""
    groups = cells.groupby(["dataset", "entry"], sort=False)
    means, errors = groups[["coverage", "bias", "r2"]].mean(), groups[["coverage", "bias"]].sem()
    point_mass = means.index.get_level_values("dataset").str.match(f"target ({'|'.join(WITH_POINT_MASS)})")
    faults = {
        "too narrow": means["coverage"] < LOWEST_COVERAGE,
        "too wide": (means["coverage"] > HIGHEST_COVERAGE) & ~point_mass,
        "biased": means["bias"].abs() > MOST_STANDARD_ERRORS * errors["bias"],
        "failed": groups["failed"].any(),
    }
    table = {
        "draws": groups.size(),
        "90% coverage": means["coverage"],
        "coverage s.e.": errors["coverage"],
        "bias": means["bias"],
        "bias s.e.": errors["bias"],
        "R²": means["r2"],
        "fault": pd.DataFrame(faults).apply(lambda found: ", ".join(found.index[found]), axis=1),
    }
    return pd.DataFrame(table).rename_axis(["case", "method"])


def summary(cases: pd.DataFrame) -> pd.DataFrame:
    coverage, faults = (cases.groupby("method")[name] for name in ("90% coverage", "fault"))
    counts = {
        fault: faults.agg(lambda found, fault=fault: found.str.contains(fault).sum())
        for fault in ("too narrow", "too wide", "biased", "failed")
    }
    spread = {"lowest coverage": coverage.min(), "median coverage": coverage.median()}
    return pd.DataFrame({"cases": coverage.size()} | spread | counts)


def sections(study: Study, scores: dict[str, Scores]) -> list[Section]:
    cases = by_case(scores["sweep"].cells)
    rule = (
        f"Coverage should lie between {LOWEST_COVERAGE} and {HIGHEST_COVERAGE}, or higher where the target has a point "
        "mass. Bias is the mean prediction less the mean target, in standard deviations of the target; it counts as a "
        f"fault beyond {MOST_STANDARD_ERRORS} standard errors over the draws."
    )
    plain = "The plain case has 300 rows, 5 columns and a normal target, a quarter of whose variance is noise."
    return [
        Section("Summary", [Table("calibration", rule, summary(cases), True)]),
        Section("Every case", [Table("cases", f"A case is named by what it changes. {plain}", cases)]),
    ]
