"""Trains and scores the study's variants, each with the same compute and the same learning-rate search."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from pfnbench.models.storage import FILE_NAME, read_record
from pfnbench.studies.runner import Study, labelled

REFERENCES = ["exact_gp", "mean"]


@dataclass(frozen=True, order=True)
class Variant:
    dimensions: int
    backbone: str
    attention: str
    similarity: str = "softmax"

    @property
    def label(self) -> str:
        return " ".join([self.backbone, self.attention, *[self.similarity] * (self.similarity != "softmax")])

    @property
    def folder(self) -> str:
        return f"{self.dimensions}d_{self.backbone}_{self.attention}_{self.similarity}"


def prior_settings(study: Study, dimensions: int) -> dict[str, Any]:
    return {"features": dimensions, **study.settings.priors[f"d{dimensions}"]}


def _budget(study: Study, dimensions: int, minutes: float) -> dict[str, Any]:
    """Minutes; or, where the scale gives the slides' amounts of data, that share of them."""
    settings, prior = study.settings, prior_settings(study, dimensions)
    if not settings.points:
        return {"trainer.max_minutes": minutes}
    share = min(1.0, minutes / settings.minutes.grid)
    return {
        "trainer.max_steps": round(
            share * settings.points[f"d{dimensions}"] / (prior["tables"] * (prior["rows"] + prior["queries"]))
        )
    }


def _run_settings(study: Study, variant: Variant, part: str, rate: float) -> dict[str, Any]:
    settings, dimensions = study.settings, variant.dimensions
    return {
        **{f"prior.{name}": value for name, value in prior_settings(study, dimensions).items()},
        **settings.network,
        **settings.wider_networks.get(f"d{dimensions}", {}),
        **settings.recipes.get(part, {}),
        **_budget(study, dimensions, settings.minutes[part]),
        "model": variant.backbone,
        "model.attention": variant.attention,
        "model.similarity": variant.similarity,
        "optimizer.lr": rate,
    }


def search_rates(study: Study, variants: Sequence[Variant]) -> dict[Variant, float]:
    """Each variant's rate with the lowest validation loss after a short run."""
    rates = list(study.settings.rates)
    if len(rates) == 1:
        return dict.fromkeys(variants, rates[0])
    trials = {
        (variant, rate): _run_settings(study, variant, "search", rate) | {"trainer.validations": 1}
        for variant in variants
        for rate in rates
    }
    runs = study.train_all(trials, lambda key: f"search/{key[0].folder}_{key[1]:g}")
    losses = {key: read_record(run / FILE_NAME)["training"]["validation"]["nll"] for key, run in runs.items()}
    return {variant: min((losses[variant, rate], rate) for rate in rates)[1] for variant in variants}


@dataclass(frozen=True)
class Scored:
    """`cells` gain `dimensions`, `variant` (a label) and `seed`."""

    runs: dict[tuple[Variant, int], Path]
    cells: pd.DataFrame

    def __add__(self, other: "Scored") -> "Scored":
        return Scored(self.runs | other.runs, pd.concat([self.cells, other.cells], ignore_index=True))


def score_runs(
    study: Study, name: str, runs: dict[tuple[Variant, int], Path], dimensions: int, rows: int | None = None
) -> pd.DataFrame:
    methods = {
        f"{variant.label}/{seed}": run for (variant, seed), run in runs.items() if variant.dimensions == dimensions
    }
    prior = prior_settings(study, dimensions) | ({"rows": rows} if rows else {})
    suite = {"suite": "gp", "suite.datasets": study.settings.datasets} | {
        f"suite.prior.{key}": value for key, value in prior.items()
    }
    cells = study.evaluate(name, [*labelled(methods), *REFERENCES], suite)
    return cells.assign(
        dimensions=dimensions, variant=cells["method"].str.partition("/")[0], seed=cells["seed"].fillna(0)
    )


def train_and_score(study: Study, part: str, variants: Sequence[Variant], seeds: Sequence[int]) -> Scored:
    share = study.settings.rate_shares.get(part, 1)
    rates = {variant: rate * share for variant, rate in search_rates(study, variants).items()}
    wanted = {
        (variant, seed): _run_settings(study, variant, part, rates[variant]) | {"seed": seed}
        for seed in seeds
        for variant in variants
    }
    runs = study.train_all(wanted, lambda key: f"{part}/{key[0].folder}_{key[1]}")
    widths = sorted({variant.dimensions for variant in variants})
    return Scored(
        runs, pd.concat([score_runs(study, f"{part}_{width}d", runs, width) for width in widths], ignore_index=True)
    )
