"""Which versions in a model folder may be served, which are, and which were rolled back.

A version is a folder named by an integer. It is rolled back while it holds a file ROLLED_BACK,
whatever that says. A server that has it loaded holds a shared lock on its saved_model.pb: that
needs no right to write, and ends with the server however it ends.
"""

import fcntl
import shutil
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from light.errors import InputError
from light.exports import manifest

GRAPH = "saved_model.pb"
INDEX = "variables/variables.index"
ROLLED_BACK = "ROLLED_BACK"
_PARTS = (GRAPH, INDEX, "variables/variables.data-*", manifest.PATH)


def complete(folder: Path) -> list[Path]:
    """The versions that have all their files, oldest first. Only a load proves one sound."""
    numbered = [path for path in folder.glob("*") if path.name.isascii() and path.name.isdecimal()]
    whole = [path for path in numbered if all(any(path.glob(part)) for part in _PARTS)]
    return sorted(whole, key=lambda path: int(path.name))


def servable(folder: Path) -> list[Path]:
    """The complete versions that were not rolled back. Servers take the last one that loads."""
    return [version for version in complete(folder) if not is_rolled_back(version)]


def newest(folder: Path) -> Path:
    """The last servable version in a run's folder or its model/; a version stands for itself."""
    if (folder / GRAPH).exists():
        return folder
    if not (versions := servable(folder / "model") or servable(folder)):
        raise InputError(f"{folder} has no exported model that is whole and was not rolled back.")
    return versions[-1]


def current(folder: Path) -> Path | None:
    """The version being served; with no server running, the one that a server would try first."""
    candidates = servable(folder)
    loaded = [version for version in candidates if is_loaded(version)]
    return (loaded or candidates)[-1] if candidates else None


def is_rolled_back(version: Path) -> bool:
    return (version / ROLLED_BACK).exists()


def roll_back(folder: Path, to: int | None = None) -> Path:
    """Withdraws every version after `to`, by default the one before the current. Returns it."""
    versions = complete(folder)
    if to is None:
        candidates, served = servable(folder), current(folder)
        if served is None or served == candidates[0]:
            raise InputError(f"{folder} has no earlier version to roll back to.")
        target = candidates[candidates.index(served) - 1]
    elif (target := folder / str(to)) not in versions:
        names = ", ".join(version.name for version in versions) or "none"
        raise InputError(f"{folder} has no complete version {to}. It has: {names}.")
    (target / ROLLED_BACK).unlink(missing_ok=True)
    # Oldest first, so that no server meanwhile steps down to a version in between.
    for version in versions[versions.index(target) + 1 :]:
        (version / ROLLED_BACK).write_text(f"{datetime.now(UTC):%F %T} UTC, to {target.name}\n")
    return target


def hold(version: Path) -> BinaryIO:
    """Marks a version as loaded until the returned file, its graph, is closed."""
    graph = (version / GRAPH).open("rb")
    fcntl.flock(graph, fcntl.LOCK_SH)
    return graph


def is_loaded(version: Path) -> bool:
    """Whether a server has it loaded, on any machine that shares the folder's file locks."""
    with (version / GRAPH).open("r+b") as graph:
        return not _lock(graph)


def remove(version: Path) -> bool:
    """Deletes a complete version, unless a server has it loaded. Returns whether it did."""
    doomed = version.with_name(f".{version.name}.removed")
    with (version / GRAPH).open("r+b") as graph:
        if not _lock(graph):
            return False
        shutil.rmtree(doomed, ignore_errors=True)
        version.rename(doomed)
    shutil.rmtree(doomed)
    return True


def _lock(graph: BinaryIO) -> bool:
    """NFS grants an exclusive lock only on a file that is open for writing."""
    try:
        fcntl.flock(graph, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
