"""Writes that happen whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def staged(target: Path, folder: Path | None = None) -> Iterator[Path]:
    """Yields a path for a file or folder, which becomes `target` once it is safely on disk.

    Until then it is a hidden name in `folder`, by default beside the target.
    """
    partial = (folder or target.parent) / f".{target.name}.partial"
    _remove(partial)
    partial.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield partial
        for path in [*partial.rglob("*"), partial]:
            _flush(path)
        target.parent.mkdir(exist_ok=True)
        partial.replace(target)
        _flush(target.parent)
    finally:
        _remove(partial)


def write_text(target: Path, text: str) -> None:
    with staged(target) as path:
        path.write_text(text, encoding="utf-8")


def numbered(folder: Path) -> list[Path]:
    """The entries of `folder` that are named by an integer, in rising order."""
    return sorted((p for p in folder.glob("*") if p.name.isdecimal()), key=lambda p: int(p.name))


def next_numbered(folder: Path) -> Path:
    return folder / str(max((int(path.name) for path in numbered(folder)), default=0) + 1)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
