"""One way to read a file, wherever it lies."""

import io
import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from light._native import core
from light.data.stores.remote import RemoteSource

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer


class File(NamedTuple):
    """A file as it was listed. `url` is an absolute local path or a full URL."""

    url: str
    size: int


class ShortFileError(OSError):
    """A file has lost bytes since it was listed."""


class _LocalSource(io.FileIO):
    def read_at(self, offset: int, into: memoryview) -> int:
        return os.preadv(self.fileno(), [into], offset)


class _Reader(io.RawIOBase):
    def __init__(self, file: File, source: _LocalSource | RemoteSource) -> None:
        self._file = file
        self._source = source
        self._offset = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._offset

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        offset += (0, self._offset, self._file.size)[whence]
        if offset < 0:
            raise OSError(f"{self._file.url}: cannot seek to byte {offset}.")
        self._offset = offset
        return offset

    def readinto(self, buffer: "WriteableBuffer") -> int:
        if self.closed:
            raise ValueError(f"{self._file.url} is closed.")
        rest = memoryview(buffer).cast("B")[: self._remaining()]
        wanted, started = len(rest), time.perf_counter_ns()
        while rest:
            count = self._source.read_at(self._offset, rest)
            if not count:
                raise ShortFileError(
                    f"{self._file.url}, byte {self._offset}: the file ends here, but it had "
                    f"{self._file.size} bytes when it was listed."
                )
            self._offset += count
            rest = rest[count:]
        core.count_fetch(wanted, time.perf_counter_ns() - started)
        return wanted

    def readall(self) -> bytes:
        return self.read(self._remaining()) or b""

    def close(self) -> None:
        self._source.close()
        super().close()

    def _remaining(self) -> int:
        return max(self._file.size - self._offset, 0)


def open_file(
    file: File, *, timeout: float = 60.0, cancelled: Callable[[], bool] = lambda: False
) -> io.RawIOBase:
    """Opens the first `file.size` bytes of a file, as they are stored, for one thread at a time.

    Reads are only short at the end. They raise an OSError that names the file: at once if it is
    gone, forbidden or cut short, and after `timeout` seconds of retries if its store sends nothing.
    A read that waits for a store also ends, with an OSError, when `cancelled()` turns true.
    """
    if file.url.startswith("/"):
        return _Reader(file, _LocalSource(file.url))
    return _Reader(file, RemoteSource(file.url, timeout, cancelled))
