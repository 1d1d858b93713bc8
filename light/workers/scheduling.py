"""Keeps Horovod's threads from stalling each other on a busy core."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress


@contextmanager
def batch_scheduling() -> Iterator[None]:
    """Threads started inside never interrupt another when they wake.

    Gloo's event loop spins until it gets a connection's lock. If it takes the core from the thread
    that holds the lock, each message costs a whole time slice.
    """
    with ExitStack() as stack:
        with suppress(OSError):  # some sandboxes have one policy only
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
                stack.callback(os.sched_setscheduler, 0, os.SCHED_OTHER, os.sched_param(0))
        yield
