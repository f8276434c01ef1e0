"""Moved to pfnbench.settings.config."""

from pfnbench.plugins import import_plugins  # noqa: F401
from pfnbench.settings.config import *  # noqa: F403
