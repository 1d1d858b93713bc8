"""How one file reaches core: as its stored bytes, or as Arrow batches."""

import io
import time

import pyarrow as pa

from light._native import core
from light.data.faults import DamageError, damage_at, report
from light.data.formats import lines
from light.data.formats.parquet import ParquetFile
from light.data.source import Source
from light.data.stores import File, request_size

_FIRST_READ = 256 << 10  # reads double from here, so that the first batch need not wait long


def fetcher_for(queue: core.FetchQueue) -> "_Bytes | _Tables":
    source = Source.model_validate_json(queue.options)
    return _Bytes(queue, source) if source.format == "tfrecord" else _Tables(queue, source)


class _Bytes:
    def __init__(self, queue: core.FetchQueue, source: Source) -> None:
        self._queue, self._source = queue, source
        self._read_size = _FIRST_READ

    def fetch(self, file: core.File) -> None:
        split, most = file.split, request_size(file.split.url)
        with self._source.open(File(split.url, split.size), self._queue.cancelled) as opened:
            if file.offset and _needs_pyarrow(opened.read(12) or b""):
                return self._unpack(opened, file)
            opened.seek(file.offset)
            while (offset := opened.tell()) < split.size:
                room = memoryview(self._queue.room())[: self._read_size]
                size = opened.readinto(room) or 0
                if offset == 0 and _needs_pyarrow(bytes(room[: min(size, 12)])):
                    return self._unpack(opened, file)
                self._queue.commit(size)
                self._read_size = min(2 * self._read_size, most)

    def _unpack(self, opened: io.RawIOBase, file: core.File) -> None:
        """Core sees an uncompressed file, so the offset to resume at counts unpacked bytes."""
        with damage_at(file.split.url, "its compressed data"):
            content = lines.unpacked(opened)
            for done in range(0, file.offset, lines.BLOCK):
                content.read(min(lines.BLOCK, file.offset - done))
            while size := content.readinto(memoryview(self._queue.room())):
                self._queue.commit(size)


def _needs_pyarrow(head: bytes) -> bool:
    """Core inflates gzip and zlib itself."""
    return lines.codec_of(head) not in (None, "gzip") and not core.starts_with_record(head)


class _Tables:
    def __init__(self, queue: core.FetchQueue, source: Source) -> None:
        self._queue, self._source = queue, source

    def fetch(self, file: core.File) -> None:
        try:
            self._fetch(file)
        except DamageError as error:
            report(error, self._source.skip_corrupt, "the rest of the file")

    def _fetch(self, file: core.File) -> None:
        split, columns = file.split, self._source.columns
        with self._source.open_table(File(split.url, split.size), self._queue.cancelled) as table:
            if isinstance(table, ParquetFile):
                key = columns[-1] if columns[-1].value == "KEY" else None
                rows = table.share(split.first, split.last, key)
                batches = table.batches(columns, range(max(rows.start, file.row), rows.stop))
            else:
                batches = table.batches(columns)
            counted = time.thread_time_ns()
            for first_row, arrays in batches:
                core.count_inflate(time.thread_time_ns() - counted)
                counted = time.thread_time_ns()
                self._queue.put_table(pa.record_batch(arrays, [""] * len(arrays)), first_row)
