"""Reads the wanted columns of a Parquet file, a few megabytes at a time."""

import io
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from light.data.faults import DamageError, damage_at, report
from light.data.formats import arrow_types
from light.data.formats.arrow_types import Wanted
from light.data.formats.chunks import Chunks
from light.data.formats.table_file import PIECE_VALUES, Batches, TableFile
from light.data.sharding import SCALE


class ParquetFile(TableFile):
    def __init__(self, url: str, stream: io.RawIOBase, skip_corrupt: bool = False) -> None:
        self._skip, self._chunks = skip_corrupt, Chunks(url, stream)
        with damage_at(url, f"footer at offset {stream.seek(0, io.SEEK_END)}"):
            self._file = pq.ParquetFile(
                self._chunks,
                buffer_size=self._chunks.buffer_size,
                pre_buffer=False,
                page_checksum_verification=True,
                coerce_int96_timestamp_unit="us",  # nanoseconds reach only from 1677 to 2262
            )
            self._roots = arrow_types.roots(self._file.schema_arrow)
        super().__init__(url, list(self._roots))
        self._is_nested = any(name != root for name, root in self._roots.items())
        self._metadata = self._file.metadata
        self._paths = [leaf.path for leaf in self._file.schema]
        self._int96 = {leaf.path for leaf in self._file.schema if leaf.physical_type == "INT96"}
        groups = map(self._metadata.row_group, range(self._metadata.num_row_groups))
        self._starts = [0, *accumulate(group.num_rows for group in groups)]
        self.rows: int = self._starts[-1]

    def estimate_rows(self) -> float:
        return self.rows

    def groups(self, part: int, parts: int) -> range:
        """The rows of one of `parts` sets of whole row groups."""
        count = len(self._starts) - 1
        return range(*(self._starts[count * edge // parts] for edge in (part, part + 1)))

    def share(self, first: int, last: int, key: Wanted | None) -> range:
        """The rows of a split's share. With a `key`, its ends move on to where requests start."""
        begin, end = (self.rows * edge // SCALE for edge in (first, last + 1))
        return range(self._request_start(begin, key), self._request_start(end, key))

    def read(self, names: Sequence[str] | None, rows: range | None = None) -> Batches:
        rows = range(self.rows) if rows is None else rows
        # A field of a struct can be read alone, but not one in a list of them.
        asked, paths = set(self.stored if names is None else names), set(self._paths)
        stored = [n if n in paths else root for n, root in self._roots.items() if n in asked]
        for group, (start, stop) in enumerate(pairwise(self._starts)):
            if max(start, rows.start) >= min(stop, rows.stop):
                continue
            try:
                for batch in self._read_group(group, list(dict.fromkeys(stored))):
                    low, high = max(rows.start - start, 0), min(rows.stop - start, len(batch))
                    if low < high:
                        yield start + low, batch.slice(low, high - low)
                    start += len(batch)
                    if start >= rows.stop:
                        return
            except DamageError as error:
                report(error, self._skip, f"{stop - start} rows")

    def column(self, batch: pa.RecordBatch, name: str, wanted: Wanted, row: int) -> pa.Array:
        array = super().column(batch, name, wanted, row)
        if name not in self._int96 or wanted.value not in ("INT64", "ID", "KEY"):
            return array
        with damage_at(self.url, f'"{name}" from row {row + 1} on'):
            return array.cast(pa.timestamp("ns"))  # which is the integer that INT96 stands for

    def _read_group(self, index: int, names: list[str]) -> Iterator[pa.RecordBatch]:
        group = self._metadata.row_group(index)
        roots = {name.partition(".")[0] for name in names}
        indices = [i for i, path in enumerate(self._paths) if path.partition(".")[0] in roots]
        chunks = list(map(group.column, indices))
        values = sum(chunk.num_values for chunk in chunks)
        size = max(1, PIECE_VALUES * group.num_rows // max(values, 8 * group.num_rows))
        self._chunks.expect(map(_extent, chunks))
        with damage_at(self.url, f"row group {index} at offset {_extent(group.column(0)).start}"):
            rows = 0
            for batch in self._file.iter_batches(size, [index], names, use_threads=False):
                rows += len(batch)
                yield arrow_types.flat(batch) if self._is_nested else batch
            if rows != group.num_rows:
                raise OSError(f"it holds {rows} rows, but the footer says {group.num_rows}")

    def _request_start(self, row: int, key: Wanted | None) -> int:
        if key is None or row in (0, self.rows):
            return row
        before = None
        for start, [keys] in self.batches([key], range(row - 1, self.rows)):
            keys = arrow_types.conform(keys, key, self.url)
            before = keys[0] if before is None else before
            differs = pc.not_equal(keys, before).fill_null(True)
            if (index := pc.index(differs, True, start=max(row - start, 0)).as_py()) >= 0:
                return start + index
        return self.rows


def _extent(chunk: pq.ColumnChunkMetaData) -> range:
    start = chunk.dictionary_page_offset or chunk.data_page_offset
    return range(start, start + chunk.total_compressed_size)
