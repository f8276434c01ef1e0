"""Moved to pfnbench.settings.base."""

from pfnbench.settings.base import *  # noqa: F403
