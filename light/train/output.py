"""A run's hold on its folder."""

import fcntl
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from light import job as jobs
from light.data.stores import atomic
from light.data.stores.paths import HdfsPath, Place, on_disk
from light.errors import InputError
from light.train.display import say
from light.workers.heartbeat import abort

LEASE_SECONDS = 20
"""On HDFS, a run that has not renewed its lock for so long counts as dead."""
UPLOAD_SECONDS = 60
_RENEWALS = 10  # in the time of one lease


def locked(folder: Place) -> AbstractContextManager[None]:
    """Keeps other runs out of the folder. The lock ends with the process, however that ends."""
    if folder.is_file():
        raise InputError(f"--output must be a folder, but {folder} is a file.")
    return _flocked(folder) if isinstance(folder, Path) else _leased(folder)


@contextmanager
def log_folder(target: Place) -> Iterator[Path]:
    """A local folder for files that grow: `target`, or one that is copied to it now and then."""
    if isinstance(target, Path):
        yield target
        return
    with tempfile.TemporaryDirectory(prefix="light-") as folder:
        with _every(UPLOAD_SECONDS, lambda: target.upload(Path(folder))):
            yield Path(folder)
        target.upload(Path(folder))


def write_job(job: jobs.Job, folder: Place) -> None:
    """Records the job. A file that says something else may hold the user's edits, so it is kept."""
    path = folder / "job.yaml"
    if path.exists():
        with suppress(InputError), on_disk(path) as local:
            if jobs.load(local) == job:
                return
        number = 1
        while (kept := folder / f"job.{number}.yaml").exists():
            number += 1
        atomic.rename(path, kept.name)
        say(f"The earlier {path} is now {kept.name}.")
    atomic.write_text(path, jobs.dump(job))


def _in_use(folder: Place) -> InputError:
    return InputError(f"Another run is using {folder}. Choose another --output.")


@contextmanager
def _flocked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / ".lock", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise _in_use(folder) from None
        yield


@contextmanager
def _leased(folder: HdfsPath) -> Iterator[None]:
    """HDFS has no locks. Each run keeps renaming a marker, and removes those that stand still."""
    markers, token = folder / ".lock", uuid.uuid4().hex
    marker = markers / token

    def others() -> set[HdfsPath]:
        return {path for path in markers.iterdir() if not path.name.startswith(token)}

    def renew() -> None:
        nonlocal marker
        own = [path for path in markers.iterdir() if path.name.startswith(token)]
        if not own:
            abort(1, f"This run was out of touch with HDFS, and another has taken over {folder}.")
        own[0].replace(renewed := markers / f"{token}.{time.time_ns()}")
        marker = renewed

    marker.mkdir()
    try:
        with _every(LEASE_SECONDS / _RENEWALS, renew):
            seen, deadline = others(), time.monotonic() + LEASE_SECONDS
            while seen and time.monotonic() < deadline:
                time.sleep(LEASE_SECONDS / _RENEWALS)
                if not (now := others()) <= seen:
                    raise _in_use(folder)
                seen = now
            for stale in seen:
                stale.remove()
            if seen and others():  # it woke up at the last moment
                raise _in_use(folder)
            yield
    finally:
        marker.remove()


@contextmanager
def _every(seconds: float, action: Callable[[], None]) -> Iterator[None]:
    """Repeats `action` in the background. If HDFS fails it, the next time is its retry."""
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(seconds):
            with suppress(OSError, RuntimeError):
                action()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
