"""Writes and removals that happen whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

from light.data.stores.paths import AnyPlace, HdfsPath, Place


@contextmanager
def staged(target: Place, folder: Place | None = None) -> Iterator[Path]:
    """Yields a local path for a file or folder, which becomes `target` once it is safely stored.

    Until then it is a hidden name in `folder`, by default beside the target.
    """
    partial = (folder or target.parent) / f".{target.name}.partial"
    _remove(partial)
    try:
        if isinstance(partial, Path):
            yield from _stage_on_disk(partial, cast(Path, target))
        else:
            yield from _stage_on_hdfs(partial, cast(HdfsPath, target))
    finally:
        _remove(partial)


def write_text(target: Place, text: str) -> None:
    with staged(target) as path:
        path.write_text(text, encoding="utf-8")


def rename(path: Place, name: str) -> None:
    """Gives it another name in the same folder, in place of whatever had that."""
    target = path.parent / name
    _remove(target)
    path.replace(target)  # type: ignore[arg-type]


def discard(path: Place) -> None:
    """Removes a folder, which is never seen under its name with only a part of its files."""
    rename(path, ".discarded")
    _remove(path.parent / ".discarded")


def numbered(folder: AnyPlace) -> list[AnyPlace]:
    """The entries of `folder` that are named by an integer, in rising order."""
    entries = [p for p in folder.iterdir() if p.name.isdecimal()] if folder.is_dir() else []
    return cast(list[AnyPlace], sorted(entries, key=lambda path: int(path.name)))


def next_numbered(folder: AnyPlace) -> AnyPlace:
    number = max((int(path.name) for path in numbered(folder)), default=0) + 1
    return cast(AnyPlace, folder / str(number))


def _stage_on_disk(partial: Path, target: Path) -> Iterator[Path]:
    partial.parent.mkdir(parents=True, exist_ok=True)
    yield partial
    for path in [*partial.rglob("*"), partial]:
        _flush(path)
    target.parent.mkdir(exist_ok=True)
    partial.replace(target)
    _flush(target.parent)


def _stage_on_hdfs(partial: HdfsPath, target: HdfsPath) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="light-") as folder:
        yield Path(folder, target.name)
        partial.upload(Path(folder, target.name))
    target.parent.mkdir()
    partial.replace(target)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _remove(path: Place) -> None:
    if isinstance(path, HdfsPath):
        path.remove()
    elif path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
