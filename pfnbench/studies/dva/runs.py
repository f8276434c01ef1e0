"""Trains and scores the study's variants, each with the same compute and the same learning-rate search."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd

from pfnbench.models.storage import FILE_NAME, read_record
from pfnbench.studies.study import Deferred, Scores, Study, labelled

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


def _budget(study: Study, dimensions: int, part: str) -> dict[str, Any]:
    """The part's minutes; or, where the scale gives the slides' amounts of data, as many times those as the grid's."""
    settings, prior = study.settings, prior_settings(study, dimensions)
    if not settings.points:
        return {"trainer.max_minutes": settings.minutes[part]}
    share = settings.minutes[part] / settings.minutes.grid
    return {
        "trainer.max_steps": round(
            share * settings.points[f"d{dimensions}"] / (prior["tables"] * (prior["rows"] + prior["queries"]))
        )
    }


def _run_settings(study: Study, variant: Variant, part: str, rate: float | Deferred) -> dict[str, Any]:
    settings, dimensions = study.settings, variant.dimensions
    return {
        **{f"prior.{name}": value for name, value in prior_settings(study, dimensions).items()},
        **settings.network,
        **settings.wider_networks.get(f"d{dimensions}", {}),
        **settings.recipes.get(part, {}),
        **_budget(study, dimensions, part),
        "model": variant.backbone,
        "model.attention": variant.attention,
        "model.similarity": variant.similarity,
        "optimizer.lr": rate,
    }


def _best_rate(runs: dict[float, Path], share: float) -> float:
    losses = {rate: read_record(run / FILE_NAME)["training"]["validation"]["nll"] for rate, run in runs.items()}
    return share * min((loss, rate) for rate, loss in losses.items())[1]


def search_rates(study: Study, variants: Sequence[Variant], share: float) -> dict[Variant, float | Deferred]:
    """That share of each variant's rate with the lowest validation loss after a short run."""
    rates = list(study.settings.rates)
    if len(rates) == 1:
        return dict.fromkeys(variants, share * rates[0])
    trials = {
        (variant, rate): _run_settings(study, variant, "search", rate) | {"trainer.validations": 1}
        for variant in variants
        for rate in rates
    }
    runs = study.train(trials, lambda key: f"search/{key[0].folder}_{key[1]:g}")
    return {
        variant: Deferred(rates[0], partial(_best_rate, {rate: runs[variant, rate] for rate in rates}, share))
        for variant in variants
    }


@dataclass(frozen=True)
class Scored:
    """Runs by variant and seed, and their evaluations, each with its number of dimensions."""

    runs: dict[tuple[Variant, int], Path]
    evaluations: list[tuple[int, Scores]]

    def __add__(self, other: "Scored") -> "Scored":
        return Scored(self.runs | other.runs, self.evaluations + other.evaluations)

    @cached_property
    def cells(self) -> pd.DataFrame:
        """With `dimensions`, `variant` (a label) and `seed`. The references count as the first seed's."""
        cells = pd.concat(
            [scores.cells.assign(dimensions=width) for width, scores in self.evaluations], ignore_index=True
        )
        variants = {_method_name(*key): key[0].label for key in self.runs}
        return cells.assign(variant=cells["method"].replace(variants), seed=cells["seed"].fillna(cells["seed"].min()))


def _method_name(variant: Variant, seed: int) -> str:
    return f"{variant.label}/{seed}"


def score_runs(
    study: Study, name: str, runs: dict[tuple[Variant, int], Path], dimensions: int, rows: int | None = None
) -> Scored:
    own = {key: run for key, run in runs.items() if key[0].dimensions == dimensions}
    prior = prior_settings(study, dimensions) | ({"rows": rows} if rows else {})
    suite = {"suite": "gp", "suite.datasets": study.settings.datasets}
    suite |= {f"suite.prior.{key}": value for key, value in prior.items()}
    methods = labelled({_method_name(*key): run for key, run in own.items()})
    return Scored(own, [(dimensions, study.evaluate(name, [*methods, *REFERENCES], suite))])


def train_and_score(study: Study, part: str, variants: Sequence[Variant], seeds: Sequence[int]) -> Scored:
    rates = search_rates(study, variants, study.settings.rate_shares.get(part, 1))
    wanted = {
        (variant, seed): _run_settings(study, variant, part, rates[variant]) | {"seed": seed}
        for seed in seeds
        for variant in variants
    }
    runs = study.train(wanted, lambda key: f"{part}/{key[0].folder}_{key[1]}")
    widths = sorted({variant.dimensions for variant in variants})
    return sum((score_runs(study, f"{part}_{width}d", runs, width) for width in widths), Scored({}, []))


def score_context_sizes(study: Study, scored: Scored) -> dict[tuple[int, int], Scored]:
    """The first seed's runs on shorter contexts, by dimensions and rows."""
    first = min(seed for _, seed in scored.runs)
    runs = {key: run for key, run in scored.runs.items() if key[1] == first}
    sizes = {
        (variant.dimensions, max(2, round(share * prior_settings(study, variant.dimensions)["rows"])))
        for variant, _ in runs
        for share in study.settings.context_shares
    }
    return {
        (width, rows): score_runs(study, f"rows_{rows}_{width}d", runs, width, rows) for width, rows in sorted(sizes)
    }
