"""The Python threads that bring files to core: one for each lane of each running reader."""

import atexit
import os
import threading
from contextlib import suppress
from functools import cache

from light._native import core
from light.data.faults import code_of, logger
from light.data.fetchers import fetcher_for

_running: dict[threading.Thread, core.Feed] = {}


@cache
def start() -> None:
    """Starts the thread that runs core's errands."""
    thread = threading.Thread(target=_run_errands, name="light-errands", daemon=True)
    thread.start()
    atexit.register(_stop, thread)


def _restart_in_child() -> None:
    """A forked child has no threads. It may read a dataset that its parent made."""
    _running.clear()
    if start.cache_info().currsize:
        atexit.unregister(_stop)
        start.cache_clear()
        start()


os.register_at_fork(after_in_child=_restart_in_child)


def _run_errands() -> None:
    while True:
        try:
            errand = core.next_errand()
        except core.Error:  # Python is exiting
            return
        if isinstance(errand, core.Feed):
            thread = threading.Thread(target=_serve, args=[errand], name="light-fetch", daemon=True)
            _running[thread] = errand
            thread.start()
        else:
            logger.warning("%s", errand.message)
            with suppress(core.Error):
                errand.logged()
        del errand  # or a closed reader's buffers would live until the next errand


def _stop(errands: threading.Thread) -> None:
    """A thread that returns from native code while Python shuts down aborts the process."""
    core.end_errands()
    errands.join()
    for thread, feed in _running.copy().items():
        feed.cancel()
        thread.join(timeout=2)


def _serve(feed: core.Feed) -> None:
    fetcher = None
    with suppress(core.Error):  # the reader was closed
        while file := feed.next_file():
            try:
                fetcher = fetcher or fetcher_for(feed)
                fetcher.fetch(file)
            except core.Error:
                raise
            except BaseException as error:  # or the reader would wait for this thread for ever
                url, message = file.split.url, str(error)
                feed.fail(code_of(error), message if url in message else f"{url}: {error!r}")
            else:
                feed.end_file()
    del _running[threading.current_thread()]
