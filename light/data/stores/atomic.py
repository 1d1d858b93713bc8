"""Writes and removals that happen whole or not at all, on a disk or on HDFS."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from light.data.stores import paths
from light.data.stores.urls import AnyPath, locate


@contextmanager
def staged(target: AnyPath, folder: AnyPath | None = None) -> Iterator[Path]:
    """Yields a local path for a file or folder, which becomes `target` once it is safely stored.

    Until then it is a hidden name in `folder`, by default beside the target.
    """
    partial = paths.join(folder or paths.parent(target), f".{paths.name(target)}.partial")
    paths.remove(partial)
    try:
        yield from (_stage_on_disk if paths.is_local(target) else _stage_remotely)(partial, target)
    finally:
        paths.remove(partial)


def write_text(target: AnyPath, text: str) -> None:
    with staged(target) as path:
        path.write_text(text, encoding="utf-8")


def rename(path: AnyPath, name: str) -> str:
    """Gives it another name in its folder, replacing whatever had that. Returns the new path."""
    target = paths.join(paths.parent(path), name)
    paths.remove(target)
    paths.move(path, target)
    return target


def discard(path: AnyPath) -> None:
    """Removes a folder, which is never seen under its name with only a part of its files."""
    paths.remove(rename(path, ".discarded"))


def _stage_on_disk(partial: str, target: AnyPath) -> Iterator[Path]:
    paths.make_folder(paths.parent(partial))
    yield (local := Path(locate(partial)[1]))
    for path in [*local.rglob("*"), local]:
        _flush(path)
    paths.make_folder(paths.parent(target))
    paths.move(partial, target)
    _flush(paths.parent(target))


def _stage_remotely(partial: str, target: AnyPath) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="light-") as folder:
        yield (local := Path(folder, paths.name(target)))
        paths.copy(local, partial)
    paths.make_folder(paths.parent(target))
    paths.move(partial, target)


def _flush(path: AnyPath) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
