"""Which versions in a model folder may be served, which are, and which were rolled back.

A version is a folder named by an integer. It is rolled back while it holds a file ROLLED_BACK,
whatever that says. A server holds a shared lock on the index of each version that it is loading or
has loaded, and another on the graph of the one that it answers with. Such a lock needs no right to
write, and ends with the server however it ends.

Functions that take a `Path` need a disk. The others also take a URL; HDFS has no locks, so there no
version counts as loaded.
"""

import fcntl
import os
import shutil
import uuid
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from light.data.stores import AnyPath, atomic, paths
from light.errors import InputError
from light.export import manifest

GRAPH = "saved_model.pb"
INDEX = "variables/variables.index"
ROLLED_BACK = "ROLLED_BACK"
COPY_OF = "COPY_OF"
_WEIGHTS = "variables.data-"


def complete(folder: AnyPath) -> list[str]:
    """The versions that have all their files, oldest first. Only a load proves one sound."""
    try:
        return list(filter(_is_complete, paths.numbered(folder)))
    except (FileNotFoundError, PermissionError):
        return []


def servable(folder: AnyPath) -> list[str]:
    """The complete versions that were not rolled back. Servers take the last one that loads."""
    return [version for version in complete(folder) if not is_rolled_back(version)]


def number(version: AnyPath) -> int:
    return int(paths.name(version))


def newest(folder: Path) -> Path:
    """The last servable version in a run's folder or its model/; a version stands for itself."""
    if not (version := find(folder)):
        raise InputError(f"{folder} has no exported model that is whole and was not rolled back.")
    return Path(version)


def find(folder: AnyPath) -> str | None:
    """As `newest`, but None if there is none."""
    if paths.exists(paths.join(folder, GRAPH)):
        return os.fspath(folder)
    return next(reversed(servable(paths.join(folder, "model")) or servable(folder)), None)


def current(folder: AnyPath) -> str | None:
    """The version being served; with no server running, the one that a server would try first."""
    candidates = servable(folder)
    return _in_use(candidates)[-1] if candidates else None


def served(folder: Path) -> list[Path]:
    """The versions that servers answer with, oldest first, even if they were rolled back."""
    return [Path(version) for version in complete(folder) if _is_locked(version, GRAPH)]


def is_rolled_back(version: AnyPath) -> bool:
    return paths.exists(paths.join(version, ROLLED_BACK))


def targets(folder: Path, to: int | None = None) -> list[Path]:
    """Where a rollback may go, best first: to `to`, or else to before the version being served."""
    versions, candidates = list(map(Path, complete(folder))), servable(folder)
    if to is not None:
        if folder / str(to) not in versions:
            names = ", ".join(version.name for version in versions) or "none"
            raise InputError(f"{folder} has no complete version {to}. It has: {names}.")
        return [folder / str(to)]
    in_use = served(folder) or _in_use(candidates)
    earlier = [Path(version) for version in candidates if number(version) < number(in_use[-1])]
    if not earlier:
        raise InputError(f"{folder} has no earlier version to roll back to.")
    return earlier[::-1]


def roll_back(folder: Path, to: int | None = None) -> Path:
    """Withdraws every version after `to`, by default the one before the current. Returns it."""
    target = targets(folder, to)[0]
    restore(target)
    withdraw_after(folder, number(target))
    return target


def withdraw_after(folder: Path, last: int) -> list[Path]:
    """Also marks versions that are still being copied in. Returns those that had no mark yet."""
    later = [v for v in _numbered(folder) if number(v) > last and not is_rolled_back(v)]
    # Oldest first, so that no server meanwhile steps down to a version in between.
    for version in later:
        (version / ROLLED_BACK).write_text(f"{datetime.now(UTC):%F %T} UTC\n")
    return later


def restore(version: Path) -> None:
    (version / ROLLED_BACK).unlink(missing_ok=True)


def copy_to_top(version: Path) -> Path | None:
    """Makes the highest number hold this version's model, since TensorFlow Serving ignores marks.

    Returns the copy, or None if the version is the highest. The copy is marked as rolled back, so
    Light goes on using the version itself.
    """
    folder = version.parent
    top = _numbered(folder)[-1]
    if top == version:
        return None
    if (top / COPY_OF).exists() and (top / COPY_OF).read_text() == version.name:
        return top
    partial, copy = folder / f".{uuid.uuid4().hex}.partial", folder / str(number(top) + 1)
    try:
        shutil.copytree(version, partial, copy_function=_link_weights)
        (partial / COPY_OF).write_text(version.name)
        (partial / ROLLED_BACK).write_text(f"A copy of {version.name} for TensorFlow Serving.\n")
        partial.rename(copy)
    except OSError as error:
        raise InputError(
            f"TensorFlow Serving will not follow: cannot copy {version} to {copy}: {error}"
        ) from None
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return copy


def reserve(version: Path) -> BinaryIO:
    """Keeps a version from being removed until the returned file is closed."""
    return _share(version / INDEX)


def hold(version: Path) -> BinaryIO:
    """Marks a version as being served until the returned file is closed."""
    return _share(version / GRAPH)


def is_loaded(version: AnyPath) -> bool:
    """Whether a server has or is loading it, on any machine that shares the folder's file locks."""
    return _is_locked(version, GRAPH) or _is_locked(version, INDEX)


def remove(version: AnyPath) -> bool:
    """Deletes a version, unless a server has it loaded. Returns whether it did."""
    with ExitStack() as files:
        locks = [Path(version, name) for name in (GRAPH, INDEX)] if paths.is_local(version) else []
        if not all(_lock(files.enter_context(path.open("r+b"))) for path in locks if path.exists()):
            return False
        doomed = atomic.rename(version, f".{paths.name(version)}.removed")
    paths.remove(doomed)
    return True


def _is_complete(version: str) -> bool:
    parts = [paths.join(version, part) for part in (GRAPH, INDEX, manifest.PATH)]
    try:
        return all(map(paths.exists, parts)) and any(
            name.startswith(_WEIGHTS) for name in paths.children(paths.join(version, "variables"))
        )
    except (FileNotFoundError, PermissionError):
        return False


def _numbered(folder: Path) -> list[Path]:
    return [path for path in map(Path, paths.numbered(folder)) if path.is_dir()]


def _in_use(candidates: list[str]) -> list[str]:
    """Those that answer. Failing that, those that replicas have loaded, or else all."""
    answering = [version for version in candidates if _is_locked(version, GRAPH)]
    return answering or list(filter(is_loaded, candidates)) or candidates


def _link_weights(source: str, target: str) -> None:
    """The small files are copied, because a link would share their locks."""
    if Path(source).name.startswith(_WEIGHTS):
        with suppress(OSError):  # a file system without links
            return os.link(source, target)
    shutil.copy(source, target)


def _share(path: Path) -> BinaryIO:
    file = path.open("rb")
    fcntl.flock(file, fcntl.LOCK_SH)
    return file


def _is_locked(version: AnyPath, name: str) -> bool:
    if not paths.is_local(version):
        return False
    try:
        with Path(version, name).open("r+b") as file:
            return not _lock(file)
    except FileNotFoundError:  # pruned since it was listed
        return False


def _lock(file: BinaryIO) -> bool:
    """NFS grants an exclusive lock only on a file that is open for writing."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
