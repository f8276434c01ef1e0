"""The suite that an evaluation's settings name."""

import json
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from pfnbench.baselines import Method
from pfnbench.harness.methods import TrainedModel
from pfnbench.harness.settings import EvaluateSettings
from pfnbench.settings.base import Part
from pfnbench.settings.parts import build
from pfnbench.tasks import Suite

GP_PRIOR = "pfnbench.priors.gp.GPPrior"


def _matching_prior(prior: dict[str, Any], methods: Iterable[Method]) -> dict[str, Any]:
    trained = [method.record["config"]["prior"] for method in methods if isinstance(method, TrainedModel)]
    trained = [settings for settings in trained if settings[Part.key] == GP_PRIOR]
    matched = {}
    for name, value in prior.items():
        options = {json.dumps(settings.get(name)) for settings in trained} if value is None else {json.dumps(value)}
        if len(options) > 1:
            raise ValueError(f"The runs differ in prior.{name}. Choose one with suite.prior.{name}=...")
        if options and (chosen := json.loads(options.pop())) is not None:
            # Only plain numbers and names may come from a stored file: a mapping could name code to run.
            if value is None and "{" in json.dumps(chosen):
                raise ValueError(f"A run's stored prior.{name} is not a plain value.")
            matched[name] = chosen
    return matched


def matched_to(settings: EvaluateSettings, methods: Iterable[Method]) -> EvaluateSettings:
    """Settings of `suite=gp` that are left null take the value that the runs were trained with."""
    own = settings.suite.settings
    if not (isinstance(own.get("prior"), dict) and own["prior"].get(Part.key) == GP_PRIOR):
        return settings
    return replace(
        settings, suite=replace(settings.suite, settings=own | {"prior": _matching_prior(own["prior"], methods)})
    )


def load_suite(settings: EvaluateSettings) -> Suite:
    """Example: load_suite(configure(EvaluateSettings, {"suite": "bundled", "suite.only": ["iris"]}))"""
    part = matched_to(settings, ()).suite
    suite = build(part, "suite.", seed=settings.seed, splits=settings.splits)
    if not suite.tasks:
        raise ValueError(" ".join(["The suite has no table within its limits.", *suite.notes]))
    return suite
