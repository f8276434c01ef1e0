"""From settings to a prior and an untrained model, so that a mistake is found before any long work."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from inspect import Parameter
from typing import Any

import torch
from lightning import Callback

from pfnbench.models import ARCHITECTURES, PFN
from pfnbench.models.storage import build_model, load_model, locate_model, read_record
from pfnbench.plugins import import_plugins
from pfnbench.priors import Prior
from pfnbench.priors.base import derive_seed
from pfnbench.settings.base import Architecture, Part
from pfnbench.settings.parts import build, checked, locate, named, parameters, with_defaults
from pfnbench.training.settings import TrainerSettings, TrainSettings

ACCELERATORS = ("cpu", "cuda", "gpu", "auto")


@dataclass(frozen=True)
class Prepared:
    """`settings` spell out every default of the prior and the model; `given` are the user's."""

    given: TrainSettings
    settings: TrainSettings
    prior: Prior
    model: PFN


def model_parameters(model: Architecture) -> dict[str, Parameter]:
    """The architecture's own, and those of the parts that its settings choose, such as an attention rule."""
    factory = ARCHITECTURES[model.name]
    accepted = parameters(factory, skip=1)
    if not hasattr(factory, "chosen_parts"):
        return accepted
    accepted = named(accepted)
    for part in factory.chosen_parts(with_defaults(accepted, model.settings)):
        own = named(parameters(part))
        if shared := own.keys() & accepted.keys():
            raise ValueError(f"Two parts of the model have a setting {shared.pop()!r}. Rename one of them.")
        accepted |= own
    return accepted


def across_a_sweep(runs: Sequence[TrainSettings]) -> list[TrainSettings]:
    """Each run without the model settings that only other runs' parts take, so that one sweep can hold several rules.

    A setting that no run takes stays, and is refused when its run is prepared.
    """
    for run in runs:
        import_plugins(run.plugins)
    accepted = [model_parameters(run.model) for run in runs]
    taken = {name for run, own in zip(runs, accepted, strict=True) for name in run.model.settings if name in own}
    fitted = []
    for run, own in zip(runs, accepted, strict=True):
        others = taken - own.keys() if len(named(own)) == len(own) else set()
        kept = {name: value for name, value in run.model.settings.items() if name not in others}
        fitted.append(replace(run, model=replace(run.model, settings=kept)))
    return fitted


def accelerator(trainer: TrainerSettings) -> str:
    """`cpu` or `cuda`. Apple's GPUs lack float64."""
    if trainer.accelerator not in (None, *ACCELERATORS):
        raise ValueError(f"trainer.accelerator is cpu or cuda; got {trainer.accelerator!r}.")
    if trainer.accelerator in (None, "auto"):
        return "cuda" if torch.cuda.is_available() else "cpu"
    return "cpu" if trainer.accelerator == "cpu" else "cuda"


def earlier_record(settings: TrainSettings) -> dict[str, Any]:
    """That of the model which `init` names; empty without one."""
    return read_record(locate_model(settings.init)) if settings.init else {}


def _start_from(settings: TrainSettings, model: PFN) -> None:
    try:
        model.load_state_dict(load_model(str(settings.init)).state_dict())
    except RuntimeError:
        made = earlier_record(settings)["config"]
        raise ValueError(
            f"The weights of {settings.init} do not fit this model and prior. They were made with "
            f"model={made['model']} and prior={made['prior']}."
        ) from None


def build_callbacks(trainer: TrainerSettings) -> list[Callback]:
    """Those of `trainer.callbacks`."""
    callbacks = []
    for name, values in trainer.callbacks.items():
        prefix = f"trainer.callbacks.{name}."
        if not (isinstance(values, Mapping) and Part.key in values):
            raise ValueError(f"Name the callback's class, as in {prefix}{Part.key}=lightning.pytorch.callbacks.Timer.")
        callbacks.append(build(Part.from_mapping(values), prefix))
        if not isinstance(callbacks[-1], Callback):
            raise ValueError(f"{prefix}{Part.key} must name a subclass of lightning.Callback.")
    return callbacks


def _check_abilities(model: PFN, settings: TrainSettings) -> None:
    name, trainer = settings.model.name, settings.trainer
    if trainer.precision != "32-true" and not model.takes_autocast:
        raise ValueError(f"The model {name} needs float32 or more, so it cannot use trainer.precision=bf16-mixed.")
    if trainer.compile and not model.compilable():
        raise ValueError(f"The model {name} has no blocks that trainer.compile could compile.")


def prepare(given: TrainSettings) -> Prepared:
    import_plugins(given.plugins)
    accelerator(given.trainer)
    prior, accepted = build(given.prior, "prior."), model_parameters(given.model)
    settings = replace(
        given,
        prior=replace(given.prior, settings=with_defaults(parameters(locate(given.prior.name)), given.prior.settings)),
        model=replace(given.model, settings=with_defaults(accepted, checked(accepted, given.model.settings, "model."))),
    )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed("weights", given.seed))
        model = build_model(settings.model.to_mapping(), prior.domain)
    _check_abilities(model, settings)
    build_callbacks(settings.trainer)
    if given.init:
        _start_from(given, model)
    return Prepared(given, settings, prior, model)
