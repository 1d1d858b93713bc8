"""Paths in a run's output, which is on a disk or on HDFS."""

import os
import posixpath
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

from pyarrow import fs

from light.data.stores.urls import Store, connect, locate
from light.errors import InputError


@dataclass(frozen=True)
class HdfsPath:
    """As much of `pathlib.Path` as a run's output needs, and copies to and from the disk."""

    store: Store
    path: str

    def __str__(self) -> str:
        return self.store.url(self.path)

    def __truediv__(self, name: str) -> Self:
        return type(self)(self.store, posixpath.join(self.path, name))

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> Self:
        return type(self)(self.store, posixpath.dirname(self.path))

    def exists(self) -> bool:
        return self._type != fs.FileType.NotFound

    def is_dir(self) -> bool:
        return self._type == fs.FileType.Directory

    def is_file(self) -> bool:
        return self._type == fs.FileType.File

    def iterdir(self) -> list[Self]:
        entries = self._files.get_file_info(fs.FileSelector(self.path))
        return [self / entry.base_name for entry in entries]

    def read_bytes(self) -> bytes:
        with self._files.open_input_stream(self.path, compression=None) as stream:
            return stream.read()

    def mkdir(self) -> None:
        """Makes the parents too, and lets it exist."""
        self._files.create_dir(self.path)

    def replace(self, target: "HdfsPath") -> None:
        self._files.move(self.path, target.path)

    def remove(self) -> None:
        if self.is_dir():
            self._files.delete_dir(self.path)
        elif self.exists():
            self._files.delete_file(self.path)

    def upload(self, source: Path) -> None:
        (self if source.is_dir() else self.parent).mkdir()
        _copy(fs.LocalFileSystem(), str(source), self._files, self.path)

    def download(self, target: Path) -> None:
        if self.is_dir():
            target.mkdir()
        _copy(self._files, self.path, fs.LocalFileSystem(), str(target))

    @property
    def _files(self) -> fs.FileSystem:
        return connect(self.store)

    @property
    def _type(self) -> fs.FileType:
        return self._files.get_file_info(self.path).type


Place = Path | HdfsPath
AnyPlace = TypeVar("AnyPlace", bound=Place)


def place(url: str | os.PathLike[str] | HdfsPath) -> Place:
    """From a path or an hdfs:// URL. Connects to nothing."""
    if isinstance(url, HdfsPath):
        return url
    store, path = locate(url)
    if store.holds_objects:
        raise InputError(
            f"{url}: a run's folder must be on a disk or on HDFS. An object store cannot rename a "
            "folder in one step, which checkpoints and exports rely on."
        )
    return HdfsPath(store, path) if store.is_hadoop else Path(path)


@contextmanager
def on_disk(source: Place) -> Iterator[Path]:
    """The file or folder itself, or a temporary copy if it is on HDFS."""
    if isinstance(source, Path):
        yield source
        return
    with tempfile.TemporaryDirectory(prefix="light-") as folder:
        source.download(Path(folder, source.name))
        yield Path(folder, source.name)


def _copy(files: fs.FileSystem, path: str, other_files: fs.FileSystem, other_path: str) -> None:
    fs.copy_files(
        path,
        other_path,
        source_filesystem=files,
        destination_filesystem=other_files,
        chunk_size=8 << 20,
        use_threads=False,
    )
