"""The formats that pyarrow reads whole: ORC, Arrow's own files, and JSON Lines."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.json as pajson

from light.data.faults import DamageError, damage_at, report
from light.data.formats import arrow_types
from light.data.formats.lines import BLOCK, Lines
from light.data.formats.table_file import PIECE_VALUES, Batches, TableFile


def _numbered(parts: Iterable[pa.Table | pa.RecordBatch]) -> Batches:
    row = 0
    for part in parts:
        for batch in pa.table(part).to_batches(PIECE_VALUES // max(part.num_columns, 8) + 1):
            if len(batch):
                yield row, arrow_types.flat(batch)
                row += len(batch)


class OrcFile(TableFile):
    def __init__(self, url: str, stream: io.RawIOBase) -> None:
        import pyarrow.orc  # loads a large library

        with damage_at(url, f"footer at offset {stream.seek(0, io.SEEK_END)}"):
            self._file = pyarrow.orc.ORCFile(stream)
            self._roots = arrow_types.roots(self._file.schema)
        super().__init__(url, list(self._roots))

    def estimate_rows(self) -> float:
        return self._file.nrows

    def read(self, names: Sequence[str] | None, rows: range | None = None) -> Batches:
        roots = {self._roots[name] for name in names or self.stored if name in self._roots}
        # ORC would take a "." in a name for a path.
        asked = [name for name in self._file.schema.names if name in roots]
        columns = None if not asked or "." in "".join(asked) else asked
        return _numbered(self._stripe(index, columns) for index in range(self._file.nstripes))

    def _stripe(self, index: int, columns: list[str] | None) -> pa.RecordBatch:
        with damage_at(self.url, f"stripe {index}"):
            return self._file.read_stripe(index, columns)


class IpcFile(TableFile):
    """Arrow's file format, which is also Feather, and its stream format."""

    def __init__(self, url: str, stream: io.RawIOBase) -> None:
        self._stream, self.url, self._read_to = stream, url, 1
        super().__init__(url, list(arrow_types.roots(next(self._parts()).schema)))

    def estimate_rows(self) -> float:
        rows = next(filter(None, map(len, self._parts())), 0)
        return rows * self._stream.seek(0, io.SEEK_END) / self._read_to

    def read(self, names: Sequence[str] | None, rows: range | None = None) -> Batches:
        return _numbered(self._parts())

    def _parts(self) -> Iterator[pa.Table | pa.RecordBatch]:
        """The first batch is empty, and only gives the schema."""
        self._stream.seek(0)
        has_footer = self._stream.read(6) == b"ARROW1"
        self._stream.seek(0)
        with damage_at(self.url, "a batch or the footer"):
            reader = (pa.ipc.open_file if has_footer else pa.ipc.open_stream)(self._stream)
            yield reader.schema.empty_table()
            parts = (
                map(reader.get_batch, range(reader.num_record_batches)) if has_footer else reader
            )
            for part in parts:
                part.validate(full=True)  # the format has no checksums, and core trusts offsets
                self._read_to = self._stream.tell()
                yield part


class JsonLinesFile(TableFile):
    """Each block has types of its own, so a field may first appear, or first be a float, late."""

    def __init__(self, url: str, stream: io.RawIOBase, skip_corrupt: bool = False) -> None:
        self.url, self._lines, self._skip = url, Lines(url, stream), skip_corrupt
        super().__init__(url, list(arrow_types.roots(next(self._parts(), pa.table({})).schema)))

    def estimate_rows(self) -> float:
        return max(self._lines.estimate, 1) if self.stored else 0

    def read(self, names: Sequence[str] | None, rows: range | None = None) -> Batches:
        return _numbered(self._parts())

    def _parts(self) -> Iterator[pa.Table]:
        line = 1
        for block in map(bytes, self._lines.blocks()):
            yield from self._parsed(block, line)
            line += block.count(b"\n")

    def _parsed(self, block: bytes, line: int) -> Iterator[pa.Table]:
        """pyarrow refuses a block in which a field changes its type, so that is read in halves."""
        if not block.strip():
            return
        options = pajson.ReadOptions(use_threads=False, block_size=2 * BLOCK + 1)
        try:
            yield pajson.read_json(pa.BufferReader(block), options)
        except pa.ArrowInvalid as error:
            middle = block.rfind(b"\n", 0, len(block) // 2) + 1 or block.index(b"\n") + 1
            if middle == len(block):
                cause = re.sub(r"\.? in row \d+|\.$", "", str(error))
                report(DamageError(f"{self.url}, line {line}: {cause}."), self._skip, "that row")
                return
            yield from self._parsed(block[:middle], line)
            yield from self._parsed(block[middle:], line + block.count(b"\n", 0, middle))
