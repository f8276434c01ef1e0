"""Real problems. A suite is a function that returns a list of tasks."""

from pfnbench.tasks.folds import Splitter, seeded_folds
from pfnbench.tasks.task import Suite, Task

__all__ = ["Splitter", "Suite", "Task", "seeded_folds"]
