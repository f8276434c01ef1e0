"""Trains and scores the study's variants, each with the same compute and the same learning-rate search."""

from collections.abc import Iterable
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


def train_variant(study: Study, variant: Variant, part: str, seed: int) -> Path:
    settings, dimensions = study.settings, variant.dimensions
    chosen = {f"prior.{name}": value for name, value in prior_settings(study, dimensions).items()}
    chosen |= {"model": variant.backbone, "model.attention": variant.attention, "model.similarity": variant.similarity}

    def trial_loss(rate: float) -> float:
        run = study.train(
            f"search/{variant.folder}_{rate:g}",
            chosen,
            _budget(study, dimensions, settings.minutes.search),
            {"optimizer.lr": rate},
        )
        return read_record(run / FILE_NAME)["training"]["validation"]["nll"]

    rate = min(settings.rates, key=trial_loss) if len(settings.rates) > 1 else settings.rates[0]
    budget = _budget(study, dimensions, settings.minutes[part])
    return study.train(f"{part}/{variant.folder}_{seed}", chosen, budget, {"optimizer.lr": rate, "seed": seed})


@dataclass(frozen=True)
class Scored:
    """`cells` gain `dimensions`, `variant` (a label) and `seed`."""

    runs: dict[tuple[Variant, int], Path]
    cells: pd.DataFrame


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


def train_and_score(study: Study, part: str, variants: Iterable[Variant], seeds: Iterable[int]) -> Scored:
    runs = {(variant, seed): train_variant(study, variant, part, seed) for seed in seeds for variant in variants}
    widths = sorted({variant.dimensions for variant, _ in runs})
    return Scored(
        runs, pd.concat([score_runs(study, f"{part}_{width}d", runs, width) for width in widths], ignore_index=True)
    )
