"""From NAME=VALUE, in Hydra's grammar, to plain values: one mapping for each job of a sweep."""

import itertools
import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from pfnbench.harness.settings import EvaluateSettings
from pfnbench.plugins import import_plugins
from pfnbench.settings.config import configure, literal

if TYPE_CHECKING:
    from pfnbench.tasks import Suite

# Paths and column names, which the grammar would reject or reinterpret.
VERBATIM = re.compile(
    r"(^|^(train|evaluate|set)\.)(out|data|study|init|reuse|scheduler)$"
    r"|(^|\.)suite\.(path|target|group|time|mirror|cache|decimal|encoding|sheet|network|server|pinned)$"
)


def _parsed(override: str) -> Any:
    try:
        return OverridesParser.create().parse_override(override)
    except HydraException as error:
        reason = " ".join(str(error).partition("See https://hydra.cc")[0].split())
        raise ValueError(f"Could not read the override {override!r}; write NAME=VALUE. {reason}") from None


def _choices(name: str, text: str) -> list[Any]:
    """Several if the text is a sweep."""
    bare = name.lstrip("+")
    is_list = text.startswith("[") and text.endswith("]")
    if is_list and (bare == "methods" or bare.endswith("suite.target")) and not set("{'\"") & set(text):
        return [literal([item.strip() for item in text[1:-1].split(",") if item.strip()])]
    if VERBATIM.search(bare) and text != "null" and text[:1] not in ("'", '"') and not (is_list and "target" in bare):
        return [literal(os.path.expanduser(text) if bare == "out" else text)]  # noqa: PTH111
    override = _parsed(f"value={text}")
    if not override.is_sweep_override():
        return [override.value()]
    if not (override.is_choice_sweep() or override.is_range_sweep()) or text.startswith("glob("):
        raise ValueError(f"{name}={text} is not a sweep that can be listed. Write a,b,c or range(3).")
    return [_parsed(f"value={choice}").value() for choice in override.sweep_string_iterator()]


def jobs_of(overrides: Sequence[str], sweep: bool = False) -> list[dict[str, Any]]:
    """The last override varies fastest. A study's `train=[a=1]` stands for `train.a=1`, and so does `evaluate`'s."""
    choices: dict[str, list[Any]] = {}
    for override in overrides:
        name, equals, text = override.partition("=")
        if name.startswith("~"):
            choices[name] = [None]
        elif not equals or not name:
            raise ValueError(f"Could not read the override {override!r}; write NAME=VALUE.")
        elif name in ("train", "evaluate") and text.startswith("["):
            inner = text[1:-1].split(",") if not set("[]{'\"") & set(text[1:-1]) else _parsed(override).value()
            (values,) = jobs_of([str(item).strip() for item in inner if item])
            choices |= {f"{name}.{key}": [value] for key, value in values.items()}
        else:
            choices.pop(name, None)
            choices[name] = _choices(name, text)
            if len(choices[name]) > 1 and not sweep:
                raise ValueError(
                    f"{override} gives several values. Add -m to sweep over them, or write a list: [{text}]."
                )
    return [dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())]


def suite_of(overrides: Sequence[str], config_dirs: Sequence[str] = ()) -> "Suite":
    """The suite that `evaluate` would load for overrides such as `suite=amlb` and `seed=1`."""
    from pfnbench.harness.suites import load_suite

    settings = configure(EvaluateSettings, jobs_of(overrides)[0], config_dirs)
    import_plugins(settings.plugins)
    return load_suite(settings)
