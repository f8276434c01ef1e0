"""From the settings under `perturb` to the conditions in which each table is scored."""

from typing import Any

from pfnbench.harness.settings import PerturbSettings
from pfnbench.settings.config import no_such_setting
from pfnbench.settings.parts import checked, named, parameters
from pfnbench.tasks.perturbations import CLEAN, PERTURBATIONS, Condition

# The task, the level and the generator come first; the rest are the perturbation's own settings.
SUPPLIED = 3


def _levels(name: str, given: Any) -> list[float]:
    """Level 0 is the clean table, which always runs."""
    levels = given if isinstance(given, list) else [given]
    for level in levels:
        PERTURBATIONS[name].check(level)
    return [float(level) for level in dict.fromkeys(levels) if level]


def conditions(settings: PerturbSettings) -> list[Condition]:
    """The clean one first. A setting that no chosen perturbation takes is refused."""
    levels = {name: _levels(name, given) for name, given in settings.chosen.items() if name in PERTURBATIONS}
    own = {name: value for name, value in settings.chosen.items() if name not in PERTURBATIONS}
    accepted = {name: named(parameters(item.function, SUPPLIED)) for name, item in PERTURBATIONS.items()}
    for name in own:
        takers = [perturbation for perturbation in accepted if name in accepted[perturbation]]
        if not takers:
            known = [*PERTURBATIONS, "where", "seeds", *(key for keys in accepted.values() for key in keys)]
            raise no_such_setting(f"perturb.{name}", list(dict.fromkeys(known)))
        if not any(levels.get(taker) for taker in takers):
            raise ValueError(f"perturb.{name} needs a level of perturb.{' or perturb.'.join(takers)}.")
    if not any(levels.values()) and (settings.where or settings.seeds != [0]):
        raise ValueError("perturb.where and perturb.seeds need a perturbation, such as perturb.outliers=[100].")
    found = [CLEAN]
    for name in filter(levels.get, levels):
        perturbation, takes = PERTURBATIONS[name], accepted[name]
        where = settings.where or perturbation.where[0]
        if where not in perturbation.where:
            raise ValueError(f"perturb.{name} takes perturb.where={' or '.join(perturbation.where)}, not {where}.")
        values = checked(takes, {key: value for key, value in own.items() if key in takes}, "perturb.")
        changed = {key: value for key, value in sorted(values.items()) if value != takes[key].default}
        seeds = dict.fromkeys(settings.seeds)
        found += [Condition(perturbation, level, where, changed, seed) for level in levels[name] for seed in seeds]
    return found
