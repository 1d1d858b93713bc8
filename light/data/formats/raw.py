"""One file's rows as they are stored, a piece at a time, in any format."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from light.data.formats import arrow_types, examples
from light.data.formats.arrow_types import Wanted
from light.data.formats.parquet import ParquetFile
from light.data.formats.table_file import TableFile, folder_columns
from light.data.source import Source
from light.data.stores import File

_NAME_SAMPLE = 32  # records of each piece in which to look for column names


class Piece(NamedTuple):
    first_row: int
    rows: int
    labels: Callable[[str], np.ndarray]
    """This column as numbers, with NaN where it holds none."""
    take: Callable[[np.ndarray], pa.Table]
    """These rows. Those of TFRecord stay records, for `examples.to_columns`."""


class RawFile:
    """`names` and `rows` tell what the pieces so far have shown."""

    def __init__(self, source: Source, file: File, columns: Collection[str] | None) -> None:
        self._source, self._file, self._columns = source, file, columns
        self.names = {name: v is not None for name, v in folder_columns(file.url).items()}
        """For each column seen, whether it had a value."""
        self.schemaless = set(self.names)
        self.rows = 0

    def pieces(self, part: int = 0, parts: int = 1) -> Iterator[Piece]:
        """Only Parquet can be read in parts."""
        for records in examples.pieces(self._source, self._file):
            some = records.take(np.arange(0, len(records), -(-len(records) // _NAME_SAMPLE)))
            self.rows += len(some)
            for name, kinds in examples.feature_types(some).items():
                self.names[name] = bool(kinds) or self.names.get(name, False)
            yield self._piece(records)

    def glance(self) -> None:
        """Fills in `names`, reading as little as it can."""
        next(self.pieces(), None)

    def _piece(self, records: pa.Table) -> Piece:
        def take(indices: np.ndarray) -> pa.Table:
            rows = records.take(indices)
            for name, text in folder_columns(self._file.url).items():
                rows = rows.append_column(name, pa.array([text] * len(rows), pa.string()))
            return rows

        first_row = records[examples.NUMBER][0].as_py()
        return Piece(first_row, len(records), lambda name: examples.labels(records, name), take)


class _RawTable(RawFile):
    def __init__(
        self, table: TableFile, *arguments: Source | File | Collection[str] | None
    ) -> None:
        super().__init__(*arguments)  # type: ignore[arg-type]
        self._table = table
        self.schemaless = set(table.names) - (set() if table.schemaless else set(table.stored))
        self._asked = {
            arrow_types.find(name, table.names) or name: name for name in self._columns or ()
        }
        if self._columns is None or not self._asked.keys() <= set(table.names):
            table.check_header()
        self.schemaless |= {self._asked.get(name, name) for name in self.schemaless}

    def pieces(self, part: int = 0, parts: int = 1) -> Iterator[Piece]:
        table = self._table
        rows = table.groups(part, parts) if isinstance(table, ParquetFile) else None
        for row, batch in table.read(None if self._columns is None else list(self._asked), rows):
            self.rows += len(batch)
            for name, column in zip(batch.schema.names, batch.columns, strict=True):
                self.names[name] = column.null_count < len(batch) or self.names.get(name, False)
            if len(self.names) < len(table.names):  # columns that are not read count as filled
                self.names = dict.fromkeys(table.stored, True) | self.names
            yield self._batch(row, batch)

    def glance(self) -> None:
        self.rows = round(self._table.estimate_rows())
        self.names |= dict.fromkeys(self._table.stored, True)

    def _batch(self, row: int, batch: pa.RecordBatch) -> Piece:
        there = dict.fromkeys([*batch.schema.names, *folder_columns(self._file.url)])

        def column(name: str) -> pa.Array:
            return self._table.column(batch, name, Wanted(name, "ANY"), row)

        def labels(name: str) -> np.ndarray:
            found = arrow_types.find(name, there)
            return arrow_types.to_numbers(
                column(found) if found else pa.nulls(len(batch)), labels=True
            )

        def take(indices: np.ndarray) -> pa.Table:
            asked = {name: name for name in there} if self._columns is None else self._asked
            names = [name for name in asked if name and name in there]
            rows = pa.table(
                [arrow_types.plain(column(n)) for n in names], [asked[n] for n in names]
            )
            return rows.take(indices) if names else rows

        return Piece(row, len(batch), labels, take)


@contextmanager
def open_raw(source: Source, file: File, columns: Collection[str] | None) -> Iterator[RawFile]:
    if source.format == "tfrecord":
        yield RawFile(source, file, columns)
    else:
        with source.open_table(file) as table:
            yield _RawTable(table, source, file, columns)
