"""Files that are read from start to end, plain or compressed, and text in blocks of whole lines."""

import io
from collections.abc import Iterator

import pyarrow as pa

from light.data.faults import DamageError, damage_at

BLOCK = 2 << 20
"""Bytes of text that are parsed at once, and so the longest row."""
HEAD = 256 << 10
_CODECS = {
    b"\x1f\x8b": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"BZh": "bz2",
    b"\x04\x22\x4d\x18": "lz4",
}


def codec_of(head: bytes) -> str | None:
    return next((name for mark, name in _CODECS.items() if head.startswith(mark)), None)


def unpacked(stream: io.RawIOBase) -> pa.NativeFile:
    """The file's content from its start."""
    stream.seek(0)
    codec = codec_of(stream.read(4) or b"")
    stream.seek(0)
    return pa.input_stream(pa.PythonFile(_Borrowed(stream), "r"), codec)


class Lines:
    """A text file."""

    def __init__(self, url: str, stream: io.RawIOBase) -> None:
        self._url, self._stream = url, stream
        with damage_at(url, "offset 0"):
            self.head: bytes = unpacked(stream).read(HEAD)
        stored, size = stream.tell(), stream.seek(0, io.SEEK_END)
        self.newline = b"\r" if b"\r" in self.head and b"\n" not in self.head else b"\n"
        self.estimate = self.head.count(self.newline) * size / max(stored, 1)
        """About how many lines it has."""
        if b"\0" in self.head:
            raise DamageError(f"{url}, offset {self.head.index(0)}: this is not UTF-8 text.")

    def blocks(self) -> Iterator[memoryview]:
        """Blocks of text that each end in a newline. Each overwrites the one before."""
        self._stream.seek(0)
        is_plain = not codec_of(self._stream.read(4) or b"")
        self._stream.seek(0)
        content = (
            self._stream if is_plain else unpacked(self._stream)
        )  # pyarrow would copy it twice
        buffer, held = bytearray(2 * BLOCK), 0
        view = memoryview(buffer)
        while True:
            with damage_at(self._url, f"after offset {self._stream.tell()}"):
                more = content.readinto(view[held : held + BLOCK])
            if not more:
                break
            held += more
            if end := buffer.rfind(self.newline, 0, held) + 1:
                if self.newline == b"\r":
                    view[:end] = buffer[:end].replace(b"\r", b"\n")
                yield view[:end]
                view[: held - end], held = view[end:held], held - end
            if held > BLOCK:
                raise DamageError(
                    f"{self._url}, before offset {self._stream.tell()}: a row is longer than "
                    f"{BLOCK >> 20} MiB."
                )
        if held:
            yield memoryview(bytes(view[:held]) + b"\n")


class _Borrowed(io.RawIOBase):
    """pyarrow closes the files that it is given, but this one is read again."""

    def __init__(self, stream: io.RawIOBase) -> None:
        self.read = stream.read  # type: ignore[method-assign]

    def readable(self) -> bool:
        return True
