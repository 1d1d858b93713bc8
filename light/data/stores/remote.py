"""Reads from a store across a network, through dropped connections and stalls."""

import random
import re
import time
from collections.abc import Callable
from concurrent.futures import Future

import pyarrow as pa

from light.data.stores.calls import CallThread, CancelledError, wait
from light.data.stores.urls import filesystem, locate
from light.errors import InputError

_SMALLEST_REQUEST = 16 << 10
_FILE_REQUEST = 2 << 20  # stays in the processor's cache, which halves a client's work
_OBJECT_REQUEST = 16 << 20  # each is an HTTP round trip
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0
_STALLS = 3  # connections that may hang in turn before the time is up

# Errors that no retry mends. hdfs-native and the S3 client tell some by their text alone.
_PERMANENT: dict[type[Exception], str] = {
    FileNotFoundError: "FileNotFoundException|NO_SUCH_KEY|NO_SUCH_BUCKET",
    PermissionError: "AccessControlException|ACCESS_DENIED",
}


def request_size(url: str) -> int:
    """The most bytes that are worth asking for at once."""
    return _OBJECT_REQUEST if locate(url)[0].holds_objects else _FILE_REQUEST


def describe(error: BaseException) -> str:
    """A client's error without its Java stack trace."""
    return re.split(r"\n|\\n", str(error))[0] or type(error).__name__


def _permanent_type(error: Exception) -> type[Exception] | None:
    for error_type, words in _PERMANENT.items():
        if isinstance(error, error_type) or re.search(words, str(error)):
            return error_type
    return type(error) if isinstance(error, IsADirectoryError | InputError) else None


class _Connection:
    """An open file that only its own thread touches.

    It reads into memory of its own. A read that was given up may still finish at any time, and
    must not write to a buffer that holds other bytes by then.
    """

    def __init__(self, url: str, cancelled: Callable[[], bool]) -> None:
        self._url = url
        self._file: pa.NativeFile | None = None
        self._thread = CallThread(cancelled)

    def read(self, offset: int, size: int, seconds: float) -> pa.Buffer:
        return self._thread.call(lambda: self._read(offset, size), seconds)

    def close(self) -> None:
        self._thread.close(lambda: self._file and self._file.close())

    def _read(self, offset: int, size: int) -> pa.Buffer:
        if self._file is None:
            store, path = filesystem(self._url)
            self._file = store.open_input_file(path)
            self._size = self._file.size()
        if offset >= self._size:
            return pa.py_buffer(b"")
        if self._file.tell() != offset:
            self._file.seek(offset)
        return self._file.read_buffer(min(size, self._size - offset))


class RemoteSource:
    """The bytes of one file. After a fault it reconnects and goes on from the same offset."""

    def __init__(self, url: str, timeout: float, cancelled: Callable[[], bool]) -> None:
        self._url = url
        self._timeout = timeout
        self._cancelled = cancelled
        self._connection: _Connection | None = None
        self._largest = request_size(url)
        # Clients return all of a request or nothing, so a bad link gets smaller requests.
        self._request = self._largest

    def read_at(self, offset: int, into: memoryview) -> int:
        """Reads at least one byte, unless the file ends at `offset`."""
        left, pause, cause = self._timeout, _FIRST_PAUSE, "no answer"
        patience = self._timeout / _STALLS
        while left > 0:
            self._connection = self._connection or _Connection(self._url, self._cancelled)
            size, start = min(len(into), self._request), time.monotonic()
            try:
                data = self._connection.read(offset, size, min(left, patience))
            except CancelledError:
                raise
            except Exception as error:
                self.close()
                cause = describe(error)
                if error_type := _permanent_type(error):
                    raise error_type(f"{self._url}: {cause}") from error
                self._request = max(size // 8, _SMALLEST_REQUEST)
                left -= min(time.monotonic() - start, patience)
                delay = min(pause * random.uniform(0.5, 1), left)
                wait(Future(), delay, self._cancelled)
                left, pause = left - delay, min(2 * pause, _LONGEST_PAUSE)
            else:
                if time.monotonic() - start < patience / 4:
                    self._request = min(2 * self._request, self._largest)
                into[: data.size] = memoryview(data).cast("B")
                return data.size
        raise TimeoutError(
            f"{self._url}, byte {offset}: the store sent nothing for {self._timeout:g} s ({cause})."
        )

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None
