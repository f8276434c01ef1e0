"""Real problems. A suite is a function that returns a list of tasks."""

from pfnbench.tasks.task import Suite, Task, seeded_folds

__all__ = ["Suite", "Task", "seeded_folds"]
