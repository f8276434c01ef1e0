"""Each study: an experiment file says what to run, and a module here makes its tables and figures."""

from pfnbench.studies.runner import reproduce

__all__ = ["reproduce"]
