"""Shows how far the work on a long table has come."""

import logging
from collections.abc import Iterable
from typing import TypeVar

Step = TypeVar("Step")
# A shorter table takes seconds.
SHOWN_ROWS = 20_000
log = logging.getLogger(__name__)


def shown(steps: Iterable[Step], count: int, stage: str, rows: int) -> Iterable[Step]:
    """The same steps, with a bar in a terminal or notebook, and elsewhere a line in the log."""
    if rows < SHOWN_ROWS or count < 2:
        return steps
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    if console.is_terminal or console.is_jupyter:
        return track(steps, stage, count, console=console, transient=True)
    log.info("%s, for a table of %s rows", stage, f"{rows:,}")
    return steps
