"""Independent pieces of work on one thread each. That scales far better than sharing each operation among threads."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

Piece = TypeVar("Piece")
Result = TypeVar("Result")
# Past this, the threads would only queue for Python's lock.
MOST_WORKERS = 8


def in_parallel(function: Callable[[Piece], Result], pieces: Sequence[Piece]) -> Iterator[Result]:
    """As `map`, on the threads that PyTorch may use."""
    threads, inference = torch.get_num_threads(), torch.is_inference_mode_enabled()
    workers = min(threads, len(pieces), MOST_WORKERS)
    if workers < 2 or torch.is_grad_enabled() or torch.cuda.is_initialized():
        yield from map(function, pieces)
        return

    def start_worker() -> None:
        # A thread's first call copies the process's setting, which would undo its own.
        torch.get_num_threads()
        torch.set_num_threads(threads // workers)

    def work(piece: Piece) -> Result:
        with torch.inference_mode(inference), torch.no_grad():
            return function(piece)

    try:
        with ThreadPoolExecutor(workers, initializer=start_worker) as pool:
            yield from pool.map(work, pieces)
    finally:
        torch.set_num_threads(threads)
