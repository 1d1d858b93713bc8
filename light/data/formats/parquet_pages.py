"""Has core decode the usual Parquet columns from their pages. See csrc/reader/parquet_column.h."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import types
from zlib_ng import zlib_ng

from light._native import core
from light.data.formats import arrow_types
from light.data.formats.arrow_types import Wanted
from light.data.formats.chunks import Chunks

_NUMBERS = {
    pa.int32().id: "INT32",
    pa.int64().id: "INT64",
    pa.float32().id: "FLOAT",
    pa.float64().id: "DOUBLE",
}
_STRINGS = {
    dtype().id for dtype in (pa.string, pa.large_string, pa.string_view, pa.binary, pa.large_binary)
}
_ENCODINGS = {"PLAIN", "PLAIN_DICTIONARY", "RLE_DICTIONARY", "RLE", "BIT_PACKED"}
# With the other codecs, pyarrow does not tell if a page is shorter than its header says.
_CODECS = {"UNCOMPRESSED", "SNAPPY", "ZSTD", "GZIP"}
_NOTHING = pa.py_buffer(b"")
_LARGEST_PAGE = 1 << 28
_LARGEST_HEADER = 1 << 20

Page = tuple[core.PageHeader, memoryview, memoryview | pa.Buffer]
"""Its header, the levels that lie apart, and the rest decompressed."""


class UnusualError(Exception):
    """Core does not decode this, so pyarrow must."""


class Leaf(NamedTuple):
    number: int
    """Among the file's columns of values."""
    physical_type: str
    shape: core.ColumnShape


def shape_of(
    field: pa.Field, leaf: pq.ColumnSchema, uses: Sequence[Wanted]
) -> core.ColumnShape | None:
    """None unless core can decode the column for all of these uses. It gives strings as hashes."""
    is_list = types.is_list(field.type) or types.is_large_list(field.type)
    item = field.type.value_field if is_list else field
    dtype, physical = item.type, leaf.physical_type
    if (dtype.value_type if types.is_dictionary(dtype) else dtype).id in _STRINGS:
        fits = physical == "BYTE_ARRAY" and all(
            use.value == "ID" and not arrow_types.holds_text_lists(field.type, use) for use in uses
        )
    else:
        fits = physical == _NUMBERS.get(dtype.id)
    nullable, nullable_list = item.nullable, is_list and field.nullable
    levels = is_list, is_list + nullable_list + nullable
    if (
        not fits
        or levels != (leaf.max_repetition_level, leaf.max_definition_level)
        or any(use.sequence or (is_list and use.value == "KEY") for use in uses)
    ):
        return None
    return core.ColumnShape(getattr(core.Physical, physical), nullable, is_list, nullable_list)


def is_usual(chunk: pq.ColumnChunkMetaData, leaf: Leaf) -> bool:
    return (
        chunk.physical_type == leaf.physical_type
        and chunk.compression in _CODECS
        and _ENCODINGS.issuperset(chunk.encodings)
    )


def extent(chunk: pq.ColumnChunkMetaData) -> range:
    first_page = chunk.data_page_offset
    start = min(chunk.dictionary_page_offset or first_page, first_page)
    return range(start, start + chunk.total_compressed_size)


def decode(
    file: Chunks,
    leaves: Iterable[Leaf],
    chunks: Sequence[pq.ColumnChunkMetaData],
    rows: int,
    piece_rows: int,
) -> Iterator[pa.RecordBatch]:
    """These columns of a row group, so many rows at a time."""
    extents = [extent(chunk) for chunk in chunks]
    if not all(0 <= each.start < each.stop <= file.size for each in extents):
        raise UnusualError
    file.expect(extents)
    names = [chunk.compression for chunk in chunks]
    codecs = {name: pa.Codec(name) for name in set(names) - {"UNCOMPRESSED"}}
    pages = [
        _Pages(file, each, codecs.get(name)) for each, name in zip(extents, names, strict=True)
    ]
    try:
        group = core.RowGroup(
            [leaf.shape for leaf in leaves], [chunk.num_values for chunk in chunks]
        )
        for left in range(rows, 0, -piece_rows):
            hungry = group.start(min(left, piece_rows))
            while hungry is not None:
                hungry = group.add_page(*pages[hungry].next())
            yield pa.record_batch(group.take(left <= piece_rows))
    except core.Error as error:
        raise UnusualError from error


class _Pages:
    """The pages of one chunk. A file may have thousands, so this holds no object that Python's
    garbage collector tracks."""

    __slots__ = "_at", "_codec", "_file", "_held", "_unread"

    def __init__(self, file: Chunks, unread: range, codec: pa.Codec | None) -> None:
        self._file, self._unread, self._codec = file, unread, codec
        self._held, self._at = _NOTHING, 0

    def next(self) -> Page:
        """There must be as many as the footer implies."""
        while not (header := core.PageHeader.parse(self._held, self._at)):
            if self._held.size - self._at > _LARGEST_HEADER:
                raise UnusualError
            self._hold(self._held.size - self._at + 1)
        header_size, levels, stored_size, size, compressed, checksum = header.fields()
        self._at += header_size
        if self._held.size - self._at < stored_size:
            self._hold(stored_size)
        stored = memoryview(self._held)[self._at : self._at + stored_size].cast("B")
        self._at += stored_size
        if self._at == self._held.size:
            self._held, self._at = _NOTHING, 0
        if size > _LARGEST_PAGE or (checksum is not None and checksum != zlib_ng.crc32(stored)):
            raise UnusualError
        body, size = stored[levels:], size - levels
        if self._codec and compressed and body:
            return header, stored[:levels], _decompressed(body, size, self._codec)
        if len(body) != size:
            raise UnusualError
        return header, stored[:levels], body

    def _hold(self, size: int) -> None:
        """Reads on until at least so many bytes lie ahead."""
        lacking = size - (self._held.size - self._at)
        if lacking > len(self._unread):
            raise UnusualError
        more = self._unread[: max(lacking, self._file.buffer_size)]
        self._held, self._at = self._file.read_after(self._held.slice(self._at), more), 0
        self._unread = self._unread[len(more) :]


def _decompressed(body: memoryview, size: int, codec: pa.Codec) -> pa.Buffer:
    """Snappy starts with its size as a varint, and gzip ends with it. pyarrow checks zstd's."""
    if codec.name == "snappy":
        stated = 0
        for index, byte in enumerate(body[:5]):
            stated |= (byte & 127) << 7 * index
            if byte < 128:
                break
    else:
        stated = int.from_bytes(body[-4:], "little") if codec.name == "gzip" else size
    if stated != size:
        raise UnusualError
    return codec.decompress(body, size)
