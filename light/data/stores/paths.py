"""What can be done with a path, on a disk or in a remote store.

A path is a string: a local path or a URL. Whatever goes wrong with a store is an OSError.
"""

import os
import posixpath
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeVar

import pyarrow as pa
from pyarrow import fs

from light.data.stores.calls import CallThread
from light.data.stores.hdfs import require_namenode
from light.data.stores.remote import describe
from light.data.stores.urls import AnyPath, filesystem, locate
from light.errors import InputError

T = TypeVar("T")

_COPY_BYTES = 8 << 20  # at a time: enough to hide a round trip


def run_folder(url: AnyPath) -> str:
    """The full path or URL of a folder that a run may use. Connects to nothing."""
    store, path = locate(url)
    if store.holds_objects:
        raise InputError(
            f"{url}: a run's folder must be on a disk or on HDFS. An object store cannot rename a "
            "folder in one step, which checkpoints and exports rely on."
        )
    return store.url(path)


def is_local(url: AnyPath) -> bool:
    return not locate(url)[0].scheme


def join(url: AnyPath, *names: str) -> str:
    store, path = locate(url)
    return store.url(posixpath.join(path if store.scheme else url, *names))


def name(url: AnyPath) -> str:
    return posixpath.basename(locate(url)[1])


def parent(url: AnyPath) -> str:
    store, path = locate(url)
    return store.url(posixpath.dirname(path))


def info(url: AnyPath, timeout: float | None = None) -> fs.FileInfo:
    """Its type, which may be `NotFound`, its size and its time."""

    def request(files: fs.FileSystem, path: str) -> fs.FileInfo:
        found = files.get_file_info(path)
        if found.type == fs.FileType.NotFound and locate(url)[0].is_hadoop:
            require_namenode(files.get_file_info("/"))
        return found

    return _ask(url, request, timeout)


def exists(url: AnyPath) -> bool:
    return info(url).type != fs.FileType.NotFound


def is_folder(url: AnyPath) -> bool:
    return info(url).type == fs.FileType.Directory


def children(folder: AnyPath, timeout: float | None = None) -> Mapping[str, fs.FileInfo | None]:
    """The entries by name, each with its `info` if the listing gives that at no extra cost."""
    if is_local(folder):
        return dict.fromkeys(os.listdir(locate(folder)[1]))
    listed = _ask(folder, lambda files, path: files.get_file_info(fs.FileSelector(path)), timeout)
    return {child.base_name: child for child in listed}


def numbered(folder: AnyPath) -> list[str]:
    """The entries that are named by an integer, in rising order. A missing folder has none."""
    names = children(folder) if is_folder(folder) else ()
    numbers = [entry for entry in names if entry.isascii() and entry.isdecimal()]
    return [join(folder, number) for number in sorted(numbers, key=int)]


def next_numbered(folder: AnyPath) -> str:
    return join(folder, str(max(map(int, map(name, numbered(folder))), default=0) + 1))


def read_bytes(url: AnyPath) -> bytes:
    def request(files: fs.FileSystem, path: str) -> bytes:
        with files.open_input_stream(path, compression=None) as stream:
            return stream.read()

    return _ask(url, request)


def make_folder(url: AnyPath) -> None:
    """Makes its parents too. It may exist already."""
    if is_local(url):
        os.makedirs(locate(url)[1], exist_ok=True)
    else:
        _ask(url, lambda files, path: files.create_dir(path))


def move(source: AnyPath, target: AnyPath) -> None:
    """Renames within one store. A file at `target` is replaced."""
    if is_local(source):
        os.replace(locate(source)[1], locate(target)[1])
    else:
        _ask(source, lambda files, path: files.move(path, locate(target)[1]))


def remove(url: AnyPath) -> None:
    """Deletes a file, or a folder with all that is in it. It may be gone already."""
    store, path = locate(url)
    if not store.scheme:
        if os.path.isdir(path) and not os.path.islink(path):
            shutil.rmtree(path)
        else:
            Path(path).unlink(missing_ok=True)
    elif is_folder(url):
        _ask(url, lambda files, path: files.delete_dir(path))
    elif exists(url):
        _ask(url, lambda files, path: files.delete_file(path))


def copy(source: AnyPath, target: AnyPath) -> None:
    """Copies a file or folder, also from one store to another."""
    make_folder(target if is_folder(source) else parent(target))
    (source_files, source_path), (target_files, target_path) = map(filesystem, (source, target))
    with _as_os_error(target if is_local(source) else source):
        fs.copy_files(
            source_path,
            target_path,
            source_filesystem=source_files,
            destination_filesystem=target_files,
            chunk_size=_COPY_BYTES,
            use_threads=False,
        )


@contextmanager
def on_disk(url: AnyPath) -> Iterator[Path]:
    """The file or folder itself, or a temporary copy if it is remote."""
    if is_local(url):
        yield Path(locate(url)[1])
        return
    with tempfile.TemporaryDirectory(prefix="light-") as folder:
        copy(url, local := Path(folder, name(url)))
        yield local


def _ask(
    url: AnyPath, request: Callable[[fs.FileSystem, str], T], timeout: float | None = None
) -> T:
    """With no `timeout` it waits as long as the client does, and so outlasts a failover."""
    if is_local(url):
        return request(*filesystem(url))
    with _as_os_error(url):
        if timeout is None:
            return request(*filesystem(url))
        with closing(CallThread()) as thread:
            return thread.call(lambda: request(*filesystem(url)), timeout)


@contextmanager
def _as_os_error(url: AnyPath) -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        raise TimeoutError(f"{url}: the store does not answer.") from None
    except (OSError, RuntimeError, pa.ArrowException) as error:
        error_type = FileNotFoundError if isinstance(error, FileNotFoundError) else OSError
        raise error_type(f"{url}: {describe(error)}") from error
