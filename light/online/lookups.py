"""Asks a store about one path at a time. Whatever goes wrong with the store is an OSError."""

import os
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

import pyarrow as pa
from pyarrow import fs

from light.data.stores.hdfs import require_namenode
from light.data.stores.remote import describe
from light.data.stores.urls import Store, connect, locate
from light.data.stores.worker import Worker
from light.train.following import Arrival

TIMEOUT_SECONDS = 20


def info(store: Store, path: str) -> fs.FileInfo:
    def request(files: fs.FileSystem) -> fs.FileInfo:
        found = files.get_file_info(path)
        if store.is_hadoop and found.type == fs.FileType.NotFound:
            require_namenode(files.get_file_info("/"))
        return found

    return _ask(store, path, request)


def children(store: Store, path: str) -> Mapping[str, fs.FileInfo | None]:
    """A folder's entries by name, with what the listing itself told about each."""
    if not store.scheme:
        return dict.fromkeys(os.listdir(path))
    listed = _ask(store, path, lambda files: files.get_file_info(fs.FileSelector(path)))
    return {child.base_name: child for child in listed}


def arrival(url: str) -> Arrival | None:
    """The file as it is now; None if it is gone."""
    found = info(*locate(url))
    return Arrival(url, found.size, found.mtime_ns) if found.is_file else None


def _ask(store: Store, path: str, request: Callable[[fs.FileSystem], Any]) -> Any:
    if not store.scheme:
        return request(connect(store))
    with closing(Worker(cancelled=lambda: False)) as worker:
        try:
            return worker.call(lambda: request(connect(store)), TIMEOUT_SECONDS)
        except TimeoutError:
            raise TimeoutError(f"{store.url(path)}: the store does not answer.") from None
        except (OSError, RuntimeError, pa.ArrowException) as error:
            raise OSError(f"{store.url(path)}: {describe(error)}") from error
