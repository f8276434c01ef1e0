"""Moved to pfnbench.fingerprint."""

from pfnbench.fingerprint import *  # noqa: F403
