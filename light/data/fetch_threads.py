"""The Python threads that bring files to core: one for each stream of each running reader."""

import atexit
import os
import signal
import threading
from contextlib import suppress
from functools import cache

from light._native import core
from light.data.faults import code_of, logger
from light.data.fetchers import fetcher_for

_running: dict[threading.Thread, core.FetchQueue] = {}


@cache
def start() -> None:
    """Starts the thread that answers core's fetch requests."""
    thread = threading.Thread(target=_dispatch, name="light-dispatch", daemon=True)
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


def _dispatch() -> None:
    while True:
        try:
            request = core.next_fetch_request()
        except core.Error:  # Python is exiting
            return
        if isinstance(request, core.FetchQueue):
            thread = threading.Thread(
                target=_fetch_files, args=[request], name="light-fetch", daemon=True
            )
            _running[thread] = request
            thread.start()
        elif isinstance(request, core.InterruptCheck):
            if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
                request.confirm()
        else:
            logger.warning("%s", request.message)
            with suppress(core.Error):
                request.logged()
        del request  # or a closed reader's buffers would live until the next request


def _stop(dispatcher: threading.Thread) -> None:
    """A thread that returns from native code while Python shuts down aborts the process."""
    core.end_fetch_requests()
    dispatcher.join()
    for thread, queue in _running.copy().items():
        queue.cancel()
        thread.join(timeout=2)


def _fetch_files(queue: core.FetchQueue) -> None:
    fetcher = None
    with suppress(core.Error):  # the reader was closed
        while file := queue.next_file():
            try:
                fetcher = fetcher or fetcher_for(queue)
                fetcher.fetch(file)
            except core.Error:
                raise
            except BaseException as error:  # or the reader would wait for this thread for ever
                url, message = file.split.url, str(error)
                queue.fail(code_of(error), message if url in message else f"{url}: {error!r}")
            else:
                queue.end_file()
    del _running[threading.current_thread()]
