"""What all files that pyarrow reads have in common: finding columns, in the file or its folders."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from light.data.formats import arrow_types
from light.data.formats.arrow_types import Wanted
from light.data.formats.text import TextColumn

Batches = Iterator[tuple[int, pa.RecordBatch]]
"""Each with the number of its first row."""

PIECE_VALUES = 1 << 19
"""About how many values a batch holds: few enough to stay in the processor's cache."""


Uses = Mapping[str, Sequence[Wanted]]
"""For the name of a column, the ways in which it is wanted."""


class Piece(NamedTuple):
    """Consecutive rows. Each column is in `raw`, or else has been decoded for core already."""

    first_row: int
    raw: pa.RecordBatch
    decoded: Mapping[str, pa.Array]


def folder_columns(url: str) -> dict[str, str | None]:
    """Spark and Hive keep the columns that they partition by in folder names."""
    return {
        unquote(name): None if text == "__HIVE_DEFAULT_PARTITION__" else unquote(text)
        for name, text in re.findall(r"/([^/=]+)=([^/]*)(?=/)", url)
    }


class TableFile:
    """One open file. A format says which columns it stores, and reads them."""

    schemaless = False
    """Whether all its values are text."""

    def __init__(self, url: str, stored: Sequence[str]) -> None:
        self.url, self.stored = url, list(stored)
        self._folders = {k: v for k, v in folder_columns(url).items() if k not in self.stored}
        self.names: list[str] = [*self.stored, *self._folders]
        self._text: dict[str, TextColumn] = {}

    def read(self, names: Sequence[str] | None, rows: range | None = None) -> Batches:
        """Batches that have those of these columns that the file stores, or all, and flat.

        A format that cannot skip may yield more than `rows`.
        """
        raise NotImplementedError

    def pieces(self, uses: Uses, rows: range | None) -> Iterator[Piece]:
        """As `read`. A format may use its knowledge of what the columns are for."""
        return (Piece(row, batch, {}) for row, batch in self.read(list(uses), rows))

    def estimate_rows(self) -> float:
        raise NotImplementedError

    def check_header(self) -> None:
        """Is called when a column is not found. Raises InputError if the file shows why."""

    def batches(
        self, columns: Sequence[Wanted], rows: range | None = None
    ) -> Iterator[tuple[int, list[pa.Array]]]:
        """Yields a batch's first row number, and its columns for core. Absent ones are null."""
        known = dict.fromkeys(self.names)
        names = [arrow_types.find(column.name, known) or column.name for column in columns]
        if not known.keys() >= set(names):
            self.check_header()
        uses: dict[str, list[Wanted]] = {}
        for name, wanted in zip(names, columns, strict=True):
            uses.setdefault(name, []).append(wanted)
        for row, batch, decoded in self.pieces(uses, rows):
            there = {*batch.schema.names, *self._folders}
            arrays = [decoded.get(name) for name in names]
            raw = [index for index, array in enumerate(arrays) if array is None]
            for index in raw:
                name, wanted = names[index], columns[index]
                is_there = name in there
                arrays[index] = (
                    self.column(batch, name, wanted, row) if is_there else pa.nulls(len(batch))
                )
            for index in raw:
                arrays[index] = arrow_types.conform(arrays[index], columns[index], self.url)
            yield row, arrays

    def column(self, batch: pa.RecordBatch, name: str, wanted: Wanted, row: int) -> pa.Array:
        """One column of a batch whose first row has this number, with its text read."""
        if name in self._folders:
            text = pa.array([self._folders[name]], pa.string())
            value = TextColumn(self.url, text).read(text, wanted, row)
            return pa.repeat(value[0], len(batch))
        array = batch.column(name)
        if not self.schemaless:
            if not arrow_types.holds_text_lists(array.type, wanted):
                return array
            array = array.cast(pa.string())
        if name not in self._text:
            self._text[name] = self.text_column(array)
        return self._text[name].read(array, wanted, row)

    def text_column(self, first_rows: pa.Array) -> TextColumn:
        return TextColumn(self.url, first_rows)
