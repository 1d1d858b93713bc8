"""Reads the wanted columns of a Parquet file, a few megabytes at a time."""

import io
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from light.data.faults import DamageError, damage_at, report
from light.data.formats import arrow_types, parquet_pages
from light.data.formats.arrow_types import Wanted
from light.data.formats.chunks import Chunks
from light.data.formats.parquet_pages import Leaf, UnusualError, extent
from light.data.formats.table_file import PIECE_VALUES, Batches, Piece, TableFile, Uses
from light.data.sharding import SCALE

_LEAST_GROUP_ROWS = 256  # pyarrow reads smaller row groups sooner, having less to do for a page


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
            self._schema = self._file.schema_arrow
            self._roots = arrow_types.roots(self._schema)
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
        pieces = self._pieces(self.stored if names is None else names, rows, {})
        return ((piece.first_row, piece.raw) for piece in pieces)

    def pieces(self, uses: Uses, rows: range | None) -> Iterator[Piece]:
        if self.rows < _LEAST_GROUP_ROWS * self._metadata.num_row_groups:
            return super().pieces(uses, rows)
        roots = [path.partition(".")[0] for path in self._paths]
        counts, leaves = Counter(roots), {}
        for number, name in enumerate(roots):
            is_alone = name in uses and counts[name] == 1 and self._roots.get(name) == name
            if is_alone and (index := self._schema.get_field_index(name)) >= 0:
                field, leaf = self._schema.field(index), self._file.schema.column(number)
                if shape := parquet_pages.shape_of(field, leaf, uses[name]):
                    leaves[name] = Leaf(number, leaf.physical_type, shape)
        return self._pieces(list(uses), rows, leaves)

    def column(self, batch: pa.RecordBatch, name: str, wanted: Wanted, row: int) -> pa.Array:
        array = super().column(batch, name, wanted, row)
        if name not in self._int96 or wanted.value not in ("INT64", "ID", "KEY"):
            return array
        with damage_at(self.url, f'"{name}" from row {row + 1} on'):
            return array.cast(pa.timestamp("ns"))  # which is the integer that INT96 stands for

    def _pieces(
        self, names: Sequence[str], rows: range | None, leaves: Mapping[str, Leaf]
    ) -> Iterator[Piece]:
        """Core decodes `leaves` where it can."""
        rows = range(self.rows) if rows is None else rows
        # A field of a struct can be read alone, but not one in a list of them.
        asked, paths = set(names), set(self._paths)
        stored = [n if n in paths else root for n, root in self._roots.items() if n in asked]
        for group, (start, stop) in enumerate(pairwise(self._starts)):
            if max(start, rows.start) >= min(stop, rows.stop):
                continue
            try:
                for batch, decoded in self._read_group(group, list(dict.fromkeys(stored)), leaves):
                    low, high = max(rows.start - start, 0), min(rows.stop - start, len(batch))
                    if high - low == len(batch):
                        yield Piece(start, batch, decoded)
                    elif low < high:
                        part = {name: array[low:high] for name, array in decoded.items()}
                        yield Piece(start + low, batch[low:high], part)
                    start += len(batch)
                    if start >= rows.stop:
                        return
            except DamageError as error:
                report(error, self._skip, f"{stop - start} rows")

    def _read_group(
        self, index: int, names: list[str], leaves: Mapping[str, Leaf]
    ) -> Iterator[tuple[pa.RecordBatch, dict[str, pa.Array]]]:
        """Where core stops, pyarrow goes on. So it is pyarrow that judges and words all damage."""
        group = self._metadata.row_group(index)
        roots = {name.partition(".")[0] for name in names}
        indices = [i for i, path in enumerate(self._paths) if path.partition(".")[0] in roots]
        chunks = {i: group.column(i) for i in indices}
        values = sum(chunk.num_values for chunk in chunks.values())
        size = max(1, PIECE_VALUES * group.num_rows // max(values, 8 * group.num_rows))
        place = f"row group {index} at offset {extent(group.column(0)).start}"

        def by_pyarrow(left_out: Mapping[str, Leaf]) -> Iterator[pa.RecordBatch]:
            numbers = {leaf.number for leaf in left_out.values()}
            self._chunks.expect(extent(chunk) for i, chunk in chunks.items() if i not in numbers)
            rows, own = 0, [name for name in names if name not in left_out]
            for batch in self._file.iter_batches(size, [index], own, use_threads=False):
                rows += len(batch)
                yield arrow_types.flat(batch) if self._is_nested else batch
            if rows != group.num_rows:
                raise OSError(f"it holds {rows} rows, but the footer says {group.num_rows}")

        usual = {
            n: leaf
            for n, leaf in leaves.items()
            if parquet_pages.is_usual(chunks[leaf.number], leaf)
        }
        done = 0
        with suppress(UnusualError, DamageError), damage_at(self.url, place):
            if usual:
                own = [chunks[leaf.number] for leaf in usual.values()]
                others = by_pyarrow(usual) if len(usual) < len(names) else None
                for decoded in parquet_pages.decode(
                    self._chunks, usual.values(), own, group.num_rows, size
                ):
                    batch = next(others, None) if others else decoded.select([])
                    if batch is None or len(batch) != len(decoded):
                        raise UnusualError
                    yield batch, dict(zip(usual, decoded.columns, strict=True))
                    done += len(batch)
                if not others or next(others, None) is None:
                    return
        with damage_at(self.url, place):
            for batch in by_pyarrow({}):
                if done < len(batch):
                    yield batch[done:] if done else batch, {}
                done = max(done - len(batch), 0)

    def _request_start(self, row: int, key: Wanted | None) -> int:
        if key is None or row in (0, self.rows):
            return row
        before = None
        for start, [keys] in self.batches([key], range(row - 1, self.rows)):
            before = keys[0] if before is None else before
            differs = pc.not_equal(keys, before).fill_null(True)
            if (index := pc.index(differs, True, start=max(row - start, 0)).as_py()) >= 0:
                return start + index
        return self.rows
