"""The registries of a model's parts."""

from typing import Any

from pfnbench.plugins import Registry

ARCHITECTURES = Registry("architecture")
BACKBONES = Registry("backbone")
ATTENTION_RULES = Registry("attention rule")
SIMILARITIES = Registry("similarity")


def classes_in(model: Any) -> set[type]:
    """The classes that a model is built from, its registered parts among them, except torch's own."""
    modules = list(model.modules())
    parts = [*modules, *(module.similarity for module in modules if hasattr(module, "similarity"))]
    return {type(part) for part in parts if type(part).__module__.partition(".")[0] not in ("torch", "builtins")}
