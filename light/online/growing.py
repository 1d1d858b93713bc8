"""Finds the whole rows in a file that may still be growing. It parses none of them."""

import io
import re
from collections.abc import Iterator
from contextlib import closing
from typing import IO, Any, NamedTuple

from cachetools import LRUCache
from zlib_ng import zlib_ng

from light._native import core
from light.data.formats.lines import codec_of, unpacked
from light.errors import InputError
from light.job import Job
from light.logs.seen_files import Content

_BLOCK = 4 << 20  # more than the longest line that the reader takes
_HEAD = 256 << 10
_HEADER_LINES = 200
_BOOKMARKS = 64  # few files grow at once, and each bookmark holds an inflater
_QUOTED = 64 << 10  # a quote that stays open for longer is a stray one
_RECORD_HEADER, _RECORD_OVERHEAD = 12, 16
_GZIP_OR_ZLIB = re.compile(rb"\x1f\x8b|\x78[\x9c\xda]")


class Extent(NamedTuple):
    """Offsets in the unpacked content."""

    end: int
    """Of the last row that is surely whole."""
    total: int
    closed: bool
    """False if the file stops where no file can end, as inside a record or a quoted field."""


class _Bookmark(NamedTuple):
    digest: bytes
    stored: int
    unpacked: int
    inflater: Any


class Bookmarks(LRUCache[str, _Bookmark]):
    """By URL, where to go on inflating a growing gzip file, or each look would start at byte 0."""

    def __init__(self) -> None:
        super().__init__(_BOOKMARKS)


class Rows:
    """An open file as lines of text or as TFRecord records, packed or not."""

    def __init__(self, job: Job, url: str, stream: io.RawIOBase, bookmarks: Bookmarks) -> None:
        self._bookmarks = bookmarks
        self._job, self._url, self._stream, self._ended = job, url, stream, True
        stream.seek(0)
        magic, self.codec = stream.read(_RECORD_HEADER) or b"", None
        if not core.starts_with_record(magic):
            self.codec = "gzip" if _GZIP_OR_ZLIB.match(magic) else codec_of(magic)
        self._head = b""
        with closing(self._blocks(0, _HEAD)) as blocks:  # type: ignore[type-var]
            while len(self._head) < _HEAD and (block := next(blocks, None)) is not None:
                self._head += block
        self._is_records = core.starts_with_record(self._head[:_RECORD_HEADER])
        self.can_grow = self._is_records or b"\0" not in self._head

    def extent(self, start: int) -> Extent:
        """`start` is where the rows that are known end."""
        return self._records(start) if self._is_records else self._lines(start)

    def unpacked_size(self) -> int:
        return sum(map(len, self._blocks(0))) if self.codec else self._stream.seek(0, io.SEEK_END)

    def copy(self, start: int, end: int, target: IO[bytes]) -> None:
        """Writes the rows between these offsets as a file of their own."""
        # A last line with no line break may have been taken as a row, and have gone on since.
        skips = start > 0 and not self._is_records
        if skips:
            target.write(self._header())
            start -= 1
        for block in self._blocks(start):
            wanted, start = block[: end - start], start + len(block)
            if skips:
                _, found, wanted = wanted.partition(b"\n")
                skips = not found
            target.write(wanted)
            if start >= end:
                return

    def _records(self, start: int) -> Extent:
        end, total, rest, damaged = start, start, b"", False
        for block in self._blocks(start):
            data, offset, total = rest + block, 0, total + len(block)
            while not damaged and offset + _RECORD_HEADER <= len(data):
                header = data[offset : offset + _RECORD_HEADER]
                damaged = not core.starts_with_record(header)
                size = int.from_bytes(header[:8], "little") + _RECORD_OVERHEAD
                if damaged or offset + size > len(data):
                    break
                offset, end = offset + size, end + size
            rest = b"" if damaged else data[offset:]
        end = total if damaged else end  # the reader says what is wrong, or skips it
        return Extent(end, total, self._ended and end == total)

    def _lines(self, start: int) -> Extent:
        total = start if self.codec else max(start, self.unpacked_size() - _BLOCK)
        tail = b""
        for block in self._blocks(total):
            tail, total = tail[-_BLOCK:] + block, total + len(block)
        whole = self._before_open_quote(tail, len(tail))
        closed, lines = self._ended and whole == len(tail), tail.rfind(b"\n") + 1
        while (whole := self._before_open_quote(tail, lines)) < lines:
            lines = tail.rfind(b"\n", 0, whole) + 1
        end = total - len(tail) + lines
        return Extent(end if lines and end > len(self._header()) else start, total, closed)

    def _before_open_quote(self, text: bytes, end: int) -> int:
        """The offset of the quote that opens a field which goes on past `end`, or else `end`."""
        first = max(end - _QUOTED, 0)
        window = re.sub(rb'\\"(?![,;|\r\n])|""', b"..", text[first:end])
        tabbed = re.search(rb"[\t\x01]", self._head.partition(b"\n")[0])
        # Such text is mostly unquoted, so a quote counts only where fields are seen to span lines.
        if tabbed and not re.search(rb'\t"[^"\t]*\n[^"\t]*"[\t\r\n]', self._head):
            return end
        found = re.search(rb'(?:^|[,;|\t\n])\.*(")(?![,;|\t\r\n])[^"]+\Z', window)
        return first + found.start(1) if found and not self._is_json() else end

    def _is_json(self) -> bool:
        return self._head.lstrip(b"\xef\xbb\xbf \r\n").startswith(b"{")

    def _header(self) -> bytes:
        """All up to the line that names most of the job's columns; titles may come before it."""
        if self._job.data.names or self._is_json():
            return b""
        names = _words(" ".join([self._job.data.label, *self._job.features]).encode())
        lines = self._head.split(b"\n", _HEADER_LINES)[:_HEADER_LINES]
        best = max(range(len(lines)), key=lambda index: len(names & _words(lines[index])))
        return b"\n".join(lines[: best + 1]) + b"\n"

    def _blocks(self, start: int, size: int = _BLOCK) -> Iterator[bytes]:
        """The unpacked content from `start` on, as far as it can be unpacked yet."""
        if not self.codec:
            self._stream.seek(start)
            yield from iter(lambda: self._stream.read(size) or b"", b"")
            return
        for offset, block in self._inflate(start, size) if self.codec == "gzip" else self._unpack():
            if offset + len(block) > start:
                yield block[max(start - offset, 0) :]

    def _inflate(self, start: int, size: int) -> Iterator[tuple[int, bytes]]:
        self._stream.seek(0)
        content, mark = Content(self._stream), self._bookmarks.get(self._url)
        if not mark or mark.unpacked > start or content.digest(mark.stored) != mark.digest:
            mark = _Bookmark(b"", 0, 0, None)
        stored, offset, inflater = (
            mark.stored,
            mark.unpacked,
            mark.inflater and mark.inflater.copy(),
        )
        passed = None
        self._stream.seek(stored)
        while data := self._stream.read(size // 16):
            stored += len(data)
            while data := data if inflater else data.lstrip(b"\0"):
                inflater = inflater or zlib_ng.decompressobj(32 + zlib_ng.MAX_WBITS)
                try:
                    block = inflater.decompress(data)
                except zlib_ng.error as error:  # type: ignore[misc]
                    raise InputError(f"its compressed data is damaged ({error})") from None
                yield offset, block
                offset, data = offset + len(block), inflater.unused_data
                inflater = None if inflater.eof else inflater
            if offset < start:
                passed = stored, offset, inflater and inflater.copy()
        self._ended = inflater is None
        if passed:
            self._bookmarks[self._url] = _Bookmark(content.digest(passed[0]), *passed)

    def _unpack(self) -> Iterator[tuple[int, bytes]]:
        """pyarrow does not tell data that is cut from data that is damaged."""
        offset, self._ended = 0, False
        try:
            with unpacked(self._stream) as content:
                while block := content.read(_QUOTED):
                    yield offset, block
                    offset += len(block)
            self._ended = True
        except OSError as error:
            if self._url in str(error):  # the store's errors all name the file
                raise


def _words(line: bytes) -> set[bytes]:
    return set(re.findall(rb"[\w\x80-\xff]+", line.lower()))
