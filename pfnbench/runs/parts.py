"""Moved to pfnbench.settings.parts."""

from pfnbench.settings.parts import *  # noqa: F403
