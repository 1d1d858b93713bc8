"""Lets a run save before SIGTERM ends it."""

import signal
import threading
from typing import Any, Self

from light.workers.launcher import TERMINATED


class Preempted(SystemExit):
    """The run has saved, and ends with the status of a process that SIGTERM ended."""

    def __init__(self) -> None:
        super().__init__(TERMINATED)


class Preemption:
    """While it is entered, SIGTERM only sets `requested`. Then the earlier handler is put back.

    It does nothing outside the main thread, where Python takes no signals, or if the earlier
    handler is not Python's, since that could not be put back.
    """

    def __init__(self) -> None:
        self.requested = False
        self._earlier: Any = None

    def __enter__(self) -> Self:
        in_main_thread = threading.current_thread() is threading.main_thread()
        if in_main_thread and signal.getsignal(signal.SIGTERM) is not None:
            self._earlier = signal.signal(signal.SIGTERM, self._note)
        return self

    def __exit__(self, *_: object) -> None:
        if self._earlier is not None:
            signal.signal(signal.SIGTERM, self._earlier)

    def _note(self, *_: object) -> None:
        self.requested = True
