"""A child process that runs functions under a time limit, so that a hang or a crash costs only that call."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection, wait
from types import ModuleType
from typing import Any

import cloudpickle

if "forkserver" in multiprocessing.get_all_start_methods():
    PROCESSES: Any = multiprocessing.get_context("forkserver")
    # Imported once, so that replacing a killed worker takes milliseconds. Not torch: on macOS, its OpenMP beside a
    # booster's can crash the process.
    PROCESSES.set_forkserver_preload(["pandas", "sklearn.ensemble", __name__])
else:
    PROCESSES = multiprocessing.get_context("spawn")
_STARTING = threading.Lock()


class WorkerError(RuntimeError):
    """`status` is `timeout`, `crashed` or `error`."""

    def __init__(self, status: str, detail: str) -> None:
        super().__init__(f"{status}: {detail}")
        self.status = status


def _exit_with_parent() -> None:
    wait([multiprocessing.parent_process().sentinel])  # type: ignore[union-attr]
    os._exit(1)


def follow_parent() -> None:
    """Leaves Ctrl-C to the parent, and exits when it does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


@contextmanager
def starting_children() -> Iterator[None]:
    """Processes started within do not run the user's script again, so that it needs no `__main__` guard."""
    me = multiprocessing.current_process()
    with _STARTING:
        script, was_daemon = sys.modules["__main__"], me.daemon
        # Dask's workers are daemons, which may not have children lest they be orphaned; ours exit by themselves.
        sys.modules["__main__"], me.daemon = ModuleType("__main__"), False
        try:
            yield
        finally:
            sys.modules["__main__"], me.daemon = script, was_daemon


def _serve(connection: Connection) -> None:
    follow_parent()
    while True:
        try:
            request = connection.recv_bytes()
        except EOFError:
            return
        try:
            function, arguments = pickle.loads(request)
            result = function(*arguments)
            for item in result if isinstance(result, Iterator) else [result]:
                connection.send_bytes(pickle.dumps(("item", item)))
            connection.send(("done", None))
        except Exception as error:
            connection.send(("error", f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"))


class Worker:
    """Starts on first use, and again after it died."""

    def __init__(self) -> None:
        self._process: Any = None
        self._closed = False

    def _start(self) -> None:
        if self._closed:
            raise WorkerError("error", "the worker was closed")
        self._connection, theirs = PROCESSES.Pipe()
        self._process = PROCESSES.Process(target=_serve, args=(theirs,), daemon=True)
        with starting_children():
            self._process.start()
        theirs.close()

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.kill()
            process.join()

    def close(self) -> None:
        """Stops for good, so that another thread which is using the worker does not start it again."""
        self._closed = True
        self.stop()

    def stream(
        self, function: Callable[..., Any], *arguments: Any, seconds: float, startup_seconds: float = 0
    ) -> Iterator[Any]:
        """What a generator function yields, as it comes, until it ends or the time is up.

        With `startup_seconds`, the function has that long to yield None, and `seconds` count from there.
        """
        if self._process is None or not self._process.is_alive():
            self._start()
        process, deadline = self._process, time.monotonic() + (startup_seconds or seconds)
        try:
            self._connection.send_bytes(cloudpickle.dumps((function, arguments)))
            while self._connection.poll(max(0.0, deadline - time.monotonic())):
                tag, value = pickle.loads(self._connection.recv_bytes())
                if tag == "done":
                    return
                if tag == "error":
                    raise WorkerError("error", value)
                if startup_seconds:
                    deadline, startup_seconds = time.monotonic() + seconds, 0
                else:
                    yield value
        except (EOFError, OSError):
            process.join(5)
            self.stop()
            raise WorkerError("crashed", f"the process ended with code {process.exitcode}") from None
        self.stop()
        raise WorkerError("timeout", f"no result in {startup_seconds or seconds:g} s")

    def call(self, function: Callable[..., Any], *arguments: Any, seconds: float) -> Any:
        (result,) = self.stream(function, *arguments, seconds=seconds)
        return result
