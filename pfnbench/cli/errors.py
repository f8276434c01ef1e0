"""A user's mistake ends the command with one line."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def short_errors() -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError, FloatingPointError) as error:
        if os.environ.get("PFNBENCH_TRACEBACK"):
            raise
        sys.exit(f"pfnbench: {' '.join(str(error).splitlines())}")
