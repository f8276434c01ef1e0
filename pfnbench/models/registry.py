"""Parts by name. A stored model names its parts only this way, so loading one imports nothing that it chooses."""

from collections.abc import Callable
from importlib.metadata import entry_points
from typing import Any, TypeVar

Factory = TypeVar("Factory", bound=Callable[..., Any])


class Registry:
    def __init__(self, kind: str) -> None:
        self.kind = kind
        self._factories: dict[str, Callable[..., Any]] = {}

    def register(self, name: str) -> Callable[[Factory], Factory]:
        def add(factory: Factory) -> Factory:
            self._factories[name] = factory
            return factory

        return add

    def names(self) -> list[str]:
        return list(self._factories)

    def __getitem__(self, name: str) -> Callable[..., Any]:
        if name not in self._factories:
            for plugin in entry_points(group="pfnbench.plugins"):
                plugin.load()
        if name not in self._factories:
            raise ValueError(
                f"Unknown {self.kind} {name!r}; choose from {', '.join(self._factories)}. "
                "If it is your own, name its module with plugins=[module], or import that first."
            )
        return self._factories[name]


ARCHITECTURES = Registry("architecture")
BACKBONES = Registry("backbone")
ATTENTION_RULES = Registry("attention rule")
SIMILARITIES = Registry("similarity")


def classes_in(model: Any) -> set[type]:
    """The classes that a model is built from, its registered parts among them, except torch's own."""
    modules = list(model.modules())
    parts = [*modules, *(module.similarity for module in modules if hasattr(module, "similarity"))]
    return {type(part) for part in parts if type(part).__module__.partition(".")[0] not in ("torch", "builtins")}
