"""What a study's file runs without any code of its own: every run of its sweep, and its methods, on every suite."""

import itertools
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pfnbench.harness.store import digest
from pfnbench.studies.study import Scores, Study, labelled


def _points(sweep: list[Any]) -> list[dict[str, Any]]:
    """Every combination of each grid's values."""
    points = []
    for grid in sweep:
        if not (isinstance(grid, Mapping) and all(isinstance(values, list) and values for values in grid.values())):
            raise ValueError("sweep gives each setting a list of values, as in `model.attention: [va, dva]`.")
        points += [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    return points


def _label(point: Mapping[str, Any]) -> str:
    """Such as `attention=va/0`. A report takes runs that differ only in that last number for repeats."""
    words = [
        f"{name.removeprefix('model.')}={value if isinstance(value, str) else json.dumps(value)}"
        for name, value in point.items()
        if name != "seed"
    ]
    return f"{' '.join(words) or 'model'}/{point.get('seed', 0)}"


def _folder(name: str) -> str:
    """A name is the user's text, and never a path."""
    safe = re.sub(r"[^\w=.+ -]", "", name).lstrip(".")[:120]
    return name if safe == name else f"{safe}-{digest(name)[1:7]}"


def _run_folder(label: str) -> str:
    name, _, seed = label.rpartition("/")
    return f"{_folder(name)}/{seed}"


def _runs(study: Study) -> dict[str, dict[str, Any]]:
    """By label. A rule's own setting is swept for that rule alone, so the other rules train once for all its values."""
    design = study.file.design
    points = _points(design.sweep) or [{}] * bool(design.training)
    listed = {Path(str(index)): study.training_values(point) for index, point in enumerate(points)}
    runs = {}
    for point, settings in zip(points, study.training_settings(listed), strict=True):
        own = settings.model.to_mapping()
        kept = {
            name: value for name, value in point.items() if not name.startswith("model.") or name.split(".")[1] in own
        }
        runs[_label(kept)] = kept
    return runs


def swept(study: Study) -> list[str]:
    """The settings that tell the sweep's runs apart, other than the seed; none if it sweeps whole files."""
    points = _points(study.file.design.sweep)
    names = dict.fromkeys(name for point in points for name in point if name != "seed")
    varied = [name for name in names if len({json.dumps(point.get(name)) for point in points}) > 1]
    return varied if all("." in name for name in varied) else []


def _method(study: Study, entry: Any) -> dict[str, str]:
    """A run's folder keeps the label that the file gives it, wherever it is found."""
    named = entry if isinstance(entry, Mapping) else {entry: entry}
    return {label: study.file.beside(str(name)) if "/" in str(name) else str(name) for label, name in named.items()}


def plan(study: Study) -> dict[str, Scores]:
    """Each suite's scores, by its name."""
    design = study.file.design
    if not design.suites:
        raise ValueError(f"{study.file.path} needs suites, as in `suites: {{tables: {{suite: bundled}}}}`.")
    if overridden := [name for point in _points(design.sweep) for name in point if name in study.command.train]:
        raise ValueError(f"train.{overridden[0]} would undo the sweep. Change set.sweep.{overridden[0]} instead.")
    runs, scores = labelled(study.train(_runs(study), _run_folder)), {}
    for name, values in design.suites.items():
        if not isinstance(values, Mapping):
            raise ValueError(f"The suite {name!r} needs its settings, as in `{name}: {{suite: bundled}}`.")
        own = dict(values)
        extra = own.pop("methods", [])
        methods = [
            _method(study, entry) for entry in (*design.methods, *(extra if isinstance(extra, list) else [extra]))
        ]
        scores[name] = study.evaluate(_folder(name), [*runs, *methods], own, label=name)
    return scores
