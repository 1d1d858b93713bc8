"""Copies files to local disk, four at a time, and then reads the copies with the same reader."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from pyarrow import fs

from light.data.stores import filesystem, list_files


def batches(url: str, read: Callable[[str], Iterable[Any]]) -> Iterator[Any]:
    """Never ends: each pass over the files stands for new ones."""
    files = list_files(url)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(4) as pool:

        def download(url: str) -> None:
            store, path = filesystem(url)
            copy = f"{folder}/{Path(path).name}"
            fs.copy_files(path, copy, store, chunk_size=2 << 20, use_threads=False)

        while True:
            list(pool.map(download, [file.url for file in files]))
            yield from read(folder)
