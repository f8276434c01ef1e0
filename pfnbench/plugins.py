"""Parts by name, and the modules that register them.

A stored file names its parts only by these names, so loading one imports nothing that the file chooses.
"""

import importlib
import sys
from collections.abc import Callable, Sequence
from functools import cache
from importlib.metadata import EntryPoints, entry_points
from pathlib import Path
from typing import Any, TypeVar

Factory = TypeVar("Factory", bound=Callable[..., Any])


@cache
def _installed_plugins() -> EntryPoints:
    """Finding them reads every installed package's metadata, and a study asks hundreds of times."""
    return entry_points(group="pfnbench.plugins")


def import_plugins(modules: Sequence[str] = ()) -> None:
    """Imports the installed plugins, and the user's modules, which may lie in the current folder."""
    for plugin in _installed_plugins():
        try:
            plugin.load()
        except (ImportError, AttributeError) as error:
            raise ValueError(f"The installed plugin {plugin.name!r} could not be imported: {error}.") from None
    if modules and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    for module in modules:
        try:
            importlib.import_module(module)
        except ModuleNotFoundError as error:
            raise ValueError(f"The plugin {module!r} could not be imported: {error}.") from None


class Registry:
    """The classes or functions of one kind of part. `registry[name]` gives one, and `names()` lists them.

    Example:
        @BACKBONES.register("gated")
        class Gated(Backbone): ...
    """

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self._factories: dict[str, Callable[..., Any]] = {}

    def register(self, name: str) -> Callable[[Factory], Factory]:
        """A decorator that adds its class or function under `name`."""

        def add(factory: Factory) -> Factory:
            self._factories[name] = factory
            return factory

        return add

    def names(self) -> list[str]:
        return list(self._factories)

    def __getitem__(self, name: str) -> Callable[..., Any]:
        if name not in self._factories:
            import_plugins()
        if name not in self._factories:
            raise ValueError(
                f"Unknown {self.kind} {name!r}; choose from {', '.join(self._factories)}. "
                "If it is your own, name its module among the plugins, or import that first."
            )
        return self._factories[name]
