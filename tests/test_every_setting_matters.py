"""A sweep over a setting that does nothing would report noise as an effect."""

import inspect
from dataclasses import fields, replace
from functools import cache

import pytest
import torch

from pfnbench.models.registry import ARCHITECTURES
from pfnbench.priors import generator_for
from pfnbench.priors.bnn import BNNPrior
from pfnbench.priors.gp import CompositionalPrior, GPPrior
from pfnbench.priors.jumps import JumpPrior
from pfnbench.priors.scm import BatchedSCMPrior, SCMPrior
from pfnbench.priors.smooth import SmoothPrior

FUNCTIONS = {"features": 2, "rows": 6, "queries": 2, "tables": 1}
TABLES = {"rows": (8, 20), "features": (2, 5), "queries": 4, "duplicates": 0.5}
PRIORS = [
    *(kind(**FUNCTIONS) for kind in (GPPrior, CompositionalPrior, JumpPrior, BNNPrior)),
    SCMPrior(**TABLES),
    BatchedSCMPrior(**TABLES, final_rows=(30, 40), batch_cells=1500, max_tables=3),
    SmoothPrior(features=(2, 4), rows=(8, 12), outputs=(2, 3), queries=2),
]
MODELS = {
    "row": {"width": 16, "layers": 1},
    "tabpfn": {"width": 16, "layers": 1, "hidden": 16},
    "two_stream": {"width": 16, "heads": 2, "depths": (1,), "members": 1},
    "kernel": {"width": 16, "rounds": 3},
    "steered": {"width": 16, "rounds": 1},
}
# Where a larger value is not valid, or is a limit that tables this small do not reach.
OTHER_VALUES = {
    **{"kernel": "matern12", "scaling": "context", "sizes": "paper", "lengthening": (0.1, 0.2)},
    **{"max_cells": 10, "max_queries": 5, "backbone": "rnn", "similarity": "rbf", "head": "bars", "head_width": 8},
    **{"without": ("warp",), "refine_rows": 50, "round_ratio": 0.1},
}


def other_value(name, value):
    if name in OTHER_VALUES:
        return OTHER_VALUES[name]
    if name == "attention":
        return "dva" if value == "va" else "va"
    if isinstance(value, tuple):
        return tuple(2 * item for item in value)
    if isinstance(value, float):
        return value + 0.4
    return not value if isinstance(value, bool) else 2 * value


def drawn(prior, seed):
    batches = [prior.sample(generator_for(seed))]
    if hasattr(prior, "sample_mixed"):
        batches.append(prior.sample_mixed(generator_for(seed), progress=0.7).batch)
    parts = [part for batch in batches for part in (batch.context.x, batch.x_query, batch.y_query)]
    return prior.domain, [part.nan_to_num().tolist() for part in parts]


@pytest.mark.parametrize("prior", PRIORS, ids=lambda prior: type(prior).__name__)
def test_every_setting_of_a_prior_changes_its_tables(prior):
    usual = cache(lambda seed: drawn(prior, seed))

    def matters(name):
        other = replace(prior, **{name: other_value(name, getattr(prior, name))})
        return any(drawn(other, seed) != usual(seed) for seed in range(100))

    assert [item.name for item in fields(prior) if not matters(item.name)] == []


@pytest.mark.parametrize("architecture", MODELS)
@torch.no_grad()
def test_every_setting_of_a_model_changes_its_predictions(architecture):
    prior = SCMPrior(rows=(400, 400), features=(3, 3), queries=3, tiny=0, missing=0)
    kinds = [0] if architecture == "steered" else [0, 1]
    batches = [replace(prior, classification=share).sample(generator_for(0)) for share in kinds]
    domain = replace(prior.domain, max_classes=0) if architecture == "steered" else prior.domain
    accepted = inspect.signature(ARCHITECTURES[architecture]).parameters.values()
    usual = {item.name: item.default for item in accepted if item.default is not item.empty} | MODELS[architecture]

    def scores(settings):
        torch.manual_seed(0)
        model = ARCHITECTURES[architecture](domain, **settings).eval()
        for weights in model.parameters():
            weights += 0.01 * torch.randn_like(weights)  # some layers start at zero, and would hide what feeds them
        return [model(batch.context, batch.x_query).log_prob(batch.y_query).tolist() for batch in batches]

    expected = scores(usual)
    assert scores(usual) == expected
    assert [name for name, value in usual.items() if scores(usual | {name: other_value(name, value)}) == expected] == []
