"""A child process that runs functions under a time limit, so that a hang or a crash costs only that call."""

import multiprocessing
import os
import pickle
import signal
import threading
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection, wait
from typing import Any

if "forkserver" in multiprocessing.get_all_start_methods():
    PROCESSES: Any = multiprocessing.get_context("forkserver")
    # Imported once, so that replacing a killed worker takes milliseconds.
    PROCESSES.set_forkserver_preload(["torch", "pandas", "sklearn.ensemble"])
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

    def _start(self) -> None:
        self._connection, theirs = PROCESSES.Pipe()
        self._process = PROCESSES.Process(target=_serve, args=(theirs,), daemon=True)
        with _STARTING:
            # Dask's workers are daemons, which may not have children lest they be orphaned; ours exit by themselves.
            me = multiprocessing.current_process()
            was_daemon, me.daemon = me.daemon, False
            try:
                self._process.start()
            finally:
                me.daemon = was_daemon
        theirs.close()

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.kill()
            process.join()

    def stream(self, function: Callable[..., Any], *arguments: Any, seconds: float) -> Iterator[Any]:
        """What a generator function yields, as it comes, until it ends or the time is up."""
        if self._process is None or not self._process.is_alive():
            self._start()
        process, deadline = self._process, time.monotonic() + seconds
        try:
            self._connection.send_bytes(pickle.dumps((function, arguments)))
            while self._connection.poll(max(0.0, deadline - time.monotonic())):
                tag, value = pickle.loads(self._connection.recv_bytes())
                if tag == "done":
                    return
                if tag == "error":
                    raise WorkerError("error", value)
                yield value
        except (EOFError, OSError):
            process.join(5)
            self.stop()
            raise WorkerError("crashed", f"the process ended with code {process.exitcode}") from None
        self.stop()
        raise WorkerError("timeout", f"no result in {seconds:g} s")

    def call(self, function: Callable[..., Any], *arguments: Any, seconds: float) -> Any:
        (result,) = self.stream(function, *arguments, seconds=seconds)
        return result
