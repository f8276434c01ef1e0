"""Moved to pfnbench.processes."""

from pfnbench.processes import *  # noqa: F403
