"""A run's hold on its folder."""

import fcntl
import logging
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from light import job as jobs
from light.data.stores import AnyPath, atomic, paths
from light.errors import InputError
from light.workers.heartbeat import abort

log = logging.getLogger(__name__)

LEASE_SECONDS = 20
"""On HDFS, a run that has not renewed its lock for so long counts as dead."""
UPLOAD_SECONDS = 60
_RENEWALS = 10  # in the time of one lease


def locked(folder: AnyPath) -> AbstractContextManager[None]:
    """Keeps other runs out of the folder. The lock ends with the process, however that ends."""
    if paths.info(folder).is_file:
        raise InputError(f"--output must be a folder, but {folder} is a file.")
    return _flocked(folder) if paths.is_local(folder) else _leased(folder)


@contextmanager
def log_folder(target: AnyPath) -> Iterator[Path]:
    """A local folder for files that grow: `target`, or one that is copied to it now and then."""
    if paths.is_local(target):
        yield Path(target)
        return
    with tempfile.TemporaryDirectory(prefix="light-") as folder:
        with _every(UPLOAD_SECONDS, lambda: paths.copy(folder, target)):
            yield Path(folder)
        paths.copy(folder, target)


def write_job(job: jobs.Job, folder: AnyPath) -> None:
    """Records the job. A file that says something else may hold the user's edits, so it is kept."""
    path = paths.join(folder, "job.yaml")
    if paths.exists(path):
        with suppress(InputError), paths.on_disk(path) as local:
            if jobs.load(local) == job:
                return
        number = 1
        while paths.exists(paths.join(folder, kept := f"job.{number}.yaml")):
            number += 1
        atomic.rename(path, kept)
        log.info(f"The earlier {path} is now {kept}.")
    atomic.write_text(path, jobs.dump(job))


def _in_use(folder: AnyPath) -> InputError:
    return InputError(f"Another run is using {folder}. Choose another --output.")


@contextmanager
def _flocked(folder: AnyPath) -> Iterator[None]:
    paths.make_folder(folder)
    with open(paths.join(folder, ".lock"), "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise _in_use(folder) from None
        yield


@contextmanager
def _leased(folder: AnyPath) -> Iterator[None]:
    """HDFS has no locks. Each run keeps renaming a marker, and removes those that stand still."""
    markers, token = paths.join(folder, ".lock"), uuid.uuid4().hex
    marker = paths.join(markers, token)

    def others() -> set[str]:
        return {name for name in paths.children(markers) if not name.startswith(token)}

    def renew() -> None:
        nonlocal marker
        own = [name for name in paths.children(markers) if name.startswith(token)]
        if not own:
            abort(1, f"This run was out of touch with HDFS, and another has taken over {folder}.")
        renewed = paths.join(markers, f"{token}.{time.time_ns()}")
        paths.move(paths.join(markers, own[0]), renewed)
        marker = renewed

    paths.make_folder(marker)
    try:
        with _every(LEASE_SECONDS / _RENEWALS, renew):
            seen, deadline = others(), time.monotonic() + LEASE_SECONDS
            while seen and time.monotonic() < deadline:
                time.sleep(LEASE_SECONDS / _RENEWALS)
                if not (now := others()) <= seen:
                    raise _in_use(folder)
                seen = now
            for stale in seen:
                paths.remove(paths.join(markers, stale))
            if seen and others():  # it woke up at the last moment
                raise _in_use(folder)
            yield
    finally:
        paths.remove(marker)


@contextmanager
def _every(seconds: float, action: Callable[[], None]) -> Iterator[None]:
    """Repeats `action` in the background. If HDFS fails it, the next time is its retry."""
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(seconds):
            with suppress(OSError):
                action()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
