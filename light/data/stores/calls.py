"""Calls into a store's client, made so that the caller can walk away from one that hangs."""

import atexit
import ctypes
import os
import threading
import time
from collections.abc import Callable
from concurrent import futures
from queue import SimpleQueue
from typing import Any, TypeVar

from pyarrow import fs

T = TypeVar("T")

_POLL_SECONDS = 0.02
_EXIT_SECONDS = 1.0

_exiting = threading.Event()
_running: set[futures.Future[Any]] = set()
os.register_at_fork(after_in_child=_running.clear)  # the parent's calls never end in a child


class CancelledError(OSError):
    """Whoever asked for the bytes no longer wants them."""


class CallThread:
    """Runs calls in order on a daemon thread. (An executor's threads are joined at exit.)"""

    def __init__(self, cancelled: Callable[[], bool] = lambda: False) -> None:
        self._cancelled = cancelled
        self._calls: SimpleQueue[tuple[futures.Future[Any], Callable[[], Any]] | None]
        self._calls = SimpleQueue()
        threading.Thread(target=self._serve, name="light-store", daemon=True).start()

    def call(self, function: Callable[[], T], seconds: float) -> T:
        """What `function` returns or raises. After `seconds`, leaves it running: TimeoutError."""
        future = self._submit(function)
        if not wait(future, seconds, self._cancelled):
            raise TimeoutError("no answer")
        return future.result()

    def close(self, last_call: Callable[[], object] = lambda: None) -> None:
        """Ends the thread once it is free, without waiting for that."""
        self._submit(last_call)
        self._calls.put(None)

    def _submit(self, function: Callable[[], T]) -> futures.Future[T]:
        future: futures.Future[T] = futures.Future()
        self._calls.put((future, function))
        return future

    def _serve(self) -> None:
        for future, function in iter(self._calls.get, None):
            _running.add(future)
            if _exiting.is_set():
                future.set_exception(CancelledError("Python is exiting"))
                threading.Event().wait()  # not even destructors may enter a client now
            try:
                future.set_result(function())
            except Exception as error:
                future.set_exception(error)
            except BaseException as error:  # a panic in Rust, which callers would not catch
                future.set_exception(OSError(f"the store's client failed: {error!r}"))
            _running.discard(future)


def wait(future: futures.Future[Any], seconds: float, cancelled: Callable[[], bool]) -> bool:
    """Whether `future` is done within `seconds`."""
    while seconds > 0 and not future.done():
        if cancelled() or _exiting.is_set():
            raise CancelledError("the read was cancelled")
        start = time.monotonic()
        futures.wait([future], min(seconds, _POLL_SECONDS))
        # Time for which this process was suspended does not count against the store.
        seconds -= min(time.monotonic() - start, 1.0)
    return future.done()


@atexit.register
def _finish_calls() -> None:
    """A thread that returns from native code while Python shuts down can abort the process."""
    _exiting.set()
    if futures.wait(_running.copy(), _EXIT_SECONDS).not_done:
        skip_s3_cleanup()  # it would wait for as long as its store stays silent


def skip_s3_cleanup() -> None:
    """At exit, lets Python finish, and then leaves with its status before C++ destructors run."""
    atexit.unregister(fs.ensure_s3_finalized)
    libc = ctypes.CDLL(None)
    libc.on_exit(libc._exit, None)
