"""Copies files to local disk, four at a time, and only then reads the copies."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from pyarrow import fs

from light.data.stores import File, filesystem, list_files


def download(url: str, folder: str) -> list[str]:
    def copy(file: File) -> str:
        store, path = filesystem(file.url)
        target = f"{folder}/{Path(path).name}"
        fs.copy_files(path, target, store, chunk_size=2 << 20, use_threads=False)
        return target

    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(copy, list_files(url)))


def batches(url: str, read: Callable[[list[str]], Iterable[Any]]) -> Iterator[Any]:
    """Never ends: each pass over the files stands for new ones."""
    with tempfile.TemporaryDirectory() as folder:
        while True:
            yield from read(download(url, folder))
