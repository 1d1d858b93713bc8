"""Fetches the column chunks of a Parquet file for decoding, small neighbours in one request."""

import io
from collections.abc import Iterable

import pyarrow as pa

from light.data.stores import paths, request_size

_LOCAL_BUFFER, _REMOTE_BUFFER = 128 << 10, 1 << 20  # bytes, for each column
_GAP = 16 << 10  # bytes nobody asked for that cost less than another request


class Chunks:
    """A file as pyarrow reads it. Its own `pre_buffer` would hold a whole row group."""

    closed = False

    def __init__(self, url: str, stream: io.RawIOBase) -> None:
        self._stream, self._request_size = stream, request_size(url)
        self.buffer_size = _LOCAL_BUFFER if paths.is_local(url) else _REMOTE_BUFFER
        """pyarrow asks for a chunk up to this size at once, and for a larger one piece by piece."""
        self.seek, self.tell = stream.seek, stream.tell
        self.size = stream.seek(0, io.SEEK_END)
        self._ends: dict[int, int] = {}  # of the request to make, by the start of its first chunk
        self._start, self._held = 0, pa.py_buffer(b"")

    def expect(self, chunks: Iterable[range]) -> None:
        """These bytes will be asked for, in this order."""
        self._ends, first, end = {}, 0, None
        for chunk in chunks:
            if len(chunk) > self.buffer_size:
                end = None
                continue
            near = end is not None and 0 <= chunk.start - end <= _GAP
            if not near or chunk.stop - first > self._request_size:
                first = chunk.start
            self._ends[first] = end = chunk.stop

    def read_buffer(self, size: int) -> pa.Buffer:
        """pyarrow prefers this to `read`, whose bytes would be copied and come in fresh pages."""
        start = self.tell()
        if not self._start <= start <= self._start + self._held.size - size:
            room = pa.allocate_buffer(max(size, self._ends.get(start, 0) - start))
            self._start, self._held = start, room[: self._stream.readinto(room)]
        data = self._held[start - self._start : start - self._start + size]
        self.seek(start + data.size)
        return data

    read = read_buffer

    def read_after(self, held: pa.Buffer, more: range) -> pa.Buffer:
        """`held`, and behind it these bytes of the file."""
        self.seek(more.start)
        if not held.size:
            return self.read_buffer(len(more))
        room = pa.allocate_buffer(held.size + len(more))
        memoryview(room)[: held.size] = memoryview(held)
        self._stream.readinto(memoryview(room)[held.size :])
        return room
