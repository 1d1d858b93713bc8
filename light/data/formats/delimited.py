"""Reads CSV and TSV files: finds the separator and the header. Core or pyarrow splits the rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from itertools import compress, islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pacsv

from light._native import core
from light.data.faults import DamageError, logger, report
from light.data.formats import cells, text
from light.data.formats.arrow_types import Wanted
from light.data.formats.lines import BLOCK, Lines
from light.data.formats.quoting import Quoting
from light.data.formats.table_file import Batches, Piece, TableFile, Uses
from light.errors import InputError

_DELIMITERS = ",\t;|\x01"
_QUOTINGS: tuple[dict[str, Any], ...] = ({}, {"escapechar": "\\"}, {"quoting": csv.QUOTE_NONE})
_HEAD_ROWS = 200
_TEXT = core.CellForm.TEXT


@dataclass(frozen=True)
class Csv:
    """A `format` that spells out how a CSV file is written. With `names`, it has no header."""

    delimiter: str | None = None
    names: Sequence[str] | None = None
    decimal: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f'decimal must be "." or ",", but is {self.decimal!r}.')
        if self.delimiter is not None and len(self.delimiter.encode()) != 1:
            raise InputError(f"delimiter must be one ASCII character, but is {self.delimiter!r}.")
        if self.names is not None:
            object.__setattr__(self, "names", tuple(self.names))


class _Layout(NamedTuple):
    fit: float  # the share of rows that are as wide as the header
    names: list[str]
    delimiter: str
    lines_before_data: int
    rows: Sequence[list[str]] = ()  # the first below the header


def header_of(head: bytes) -> list[str]:
    """The names of the columns, if these bytes could begin a CSV file."""
    return [] if b"\0" in head or b"\n" not in head else _layout(head, Csv()).names


def _layout(head: bytes, options: Csv) -> _Layout:
    content, layouts = head.decode("utf-8-sig", errors="replace"), []
    marks = options.delimiter or _DELIMITERS
    absent = [mark for mark in marks if mark not in content]  # which all give the same rows
    for quoting in _QUOTINGS:
        for mark in (mark for mark in marks if mark not in absent[1:]):
            layouts.append(_try_layout(content, mark, quoting, options.names))
        best = max(
            layouts, key=lambda it: (len(it.names) > 1 and it.fit > 0.5, it.fit, len(it.names))
        )
        if '"' not in content or (best.fit > 0.95 and len(best.names) > 1):
            break
    return best


def _try_layout(
    content: str, delimiter: str, quoting: dict[str, Any], names: Sequence[str] | None
) -> _Layout:
    """The header is the first full-width row that is mostly filled, so a title is passed over."""
    reader = csv.reader(io.StringIO(content, newline=""), delimiter=delimiter, **quoting)
    rows: list[tuple[list[str], int]] = []
    with suppress(csv.Error):
        rows.extend(
            (row, reader.line_num) for row in islice(reader, _HEAD_ROWS) if "".join(row).strip()
        )
    if not rows:
        return _Layout(0, list(names or []), delimiter, 0)
    widths = Counter(len(row) for row, _ in rows)
    width = len(names) if names else max(widths, key=lambda size: (widths[size], size))
    if names:
        fitting = [row for row, _ in rows if len(row) == width]
        return _Layout(widths[width] / len(rows), list(names), delimiter, 0, fitting)
    for index, (row, line) in enumerate(rows):
        filled = [bool(cell.strip()) for cell in row]
        # pandas writes no name above its index, so a header of two cells may start empty.
        if len(row) >= width and (2 * sum(filled) > width or filled == [False, True]):
            fit = widths[width] / max(len(rows) - index / 2, 1)
            below = [other for other, _ in rows[index + 1 :] if len(other) == len(row)]
            return _Layout(fit, row, delimiter, line, below)
    return _Layout(0, rows[0][0], delimiter, rows[0][1])


class CsvFile(TableFile):
    schemaless = True

    def __init__(
        self, url: str, stream: io.RawIOBase, options: Csv, skip_corrupt: bool = False
    ) -> None:
        self._lines, self._options, self._skip = Lines(url, stream), options, skip_corrupt
        self._layout = _layout(self._lines.head, options)
        super().__init__(url, [name.strip() for name in self._layout.names])
        self._indices: dict[str, list[int]] = {}
        for index, name in enumerate(self.stored):
            self._indices.setdefault(name, []).append(index)
        self._is_spaced = self.stored != self._layout.names  # around the separators
        self._misfits: set[tuple[str, core.CellForm]] = set()

    def estimate_rows(self) -> float:
        has_rows = self._layout.rows or (self._options.names and self._lines.head.strip())
        return max(self._lines.estimate - self._layout.lines_before_data, 1) if has_rows else 0

    def check_header(self) -> None:
        """Refuses a first row that looks like data. The names 0, 1, 2 are pandas' header."""
        names = [name for name in self.stored if name]
        if self._options.names or names == [str(index) for index in range(len(names))]:
            return
        above_numbers = [
            _are_numbers([name])
            for name, *below in zip(self.stored, *self._layout.rows, strict=True)
            if name and _are_numbers(below or [name])
        ]
        if above_numbers and all(above_numbers):
            raise InputError(
                f"{self.url} has no header: its first row holds values, not names. Give the names "
                "as data.names in a job file, or as light.data.Csv(names=[...])."
            )

    def text_column(self, first_rows: pa.Array) -> text.TextColumn:
        return text.TextColumn(self.url, first_rows, self._layout.delimiter, lambda: self._decimal)

    @cached_property
    def _decimal(self) -> str | None:
        if self._options.decimal:
            return self._options.decimal
        columns = (text.cleaned(pa.array(each)) for each in zip(*self._layout.rows, strict=True))
        marks = set(map(text.decimal_mark, columns)) - {None}
        if self._layout.delimiter == ",":
            marks.discard(",")
        return marks.pop() if len(marks) == 1 else None

    def read(self, names: Sequence[str] | None, rows: range | None = None) -> Batches:
        pieces = self.pieces(dict.fromkeys(names or self._indices, ()), rows)
        return ((piece.first_row, piece.raw) for piece in pieces)

    def pieces(self, uses: Uses, rows: range | None) -> Iterator[Piece]:
        uses = {name: each for name, each in uses.items() if name and name in self._indices}
        if twice := [name for name in uses if len(self._indices[name]) > 1]:
            raise InputError(f'{self.url} has two columns called "{twice[0]}".')
        if not self.stored:
            return
        row, line, rest = 0, self._layout.lines_before_data + 1, b""
        for block in self._blocks():
            if not rest and (piece := self._split(block, uses, row)):
                line += len(piece.raw)
            else:
                batch, rest, line = self._parse_untidy(rest + block, line, is_last=not block)
                batch = batch.select([self._indices[name][0] for name in uses])
                piece = Piece(row, batch.rename_columns(list(uses)), {})
            if count := len(piece.raw):
                yield piece._replace(raw=_trimmed(piece.raw)) if self._is_spaced else piece
            row += count

    def _split(self, block: memoryview, uses: Uses, row: int) -> Piece | None:
        """Has core split a block, which it does if the block is tidy."""
        forms = {name: self._cell_form(name, each) for name, each in uses.items()}
        requests = [(self._indices[name][0], form) for name, form in forms.items()]
        found = self._splitter.split(block, requests)
        if isinstance(found, list):
            asked = list(forms.items())
            self._misfits.update(asked[index] for index in found)
            return self._split(block, uses, row) if found else None
        batch = pa.record_batch(found)
        is_text = [form == _TEXT for form in forms.values()]
        raw = batch.select(list(compress(range(len(forms)), is_text)))
        decoded = {name: batch.column(i) for i, name in enumerate(forms) if not is_text[i]}
        return Piece(row, raw.rename_columns(list(compress(forms, is_text))), decoded)

    def _cell_form(self, name: str, uses: Sequence[Wanted]) -> core.CellForm:
        """A column stays text until its first rows have shown how it is written."""
        if self._is_spaced or name not in self._text:
            return _TEXT
        forms = {self._text[name].cell_form(wanted) for wanted in uses}
        form = forms.pop() if len(forms) == 1 else _TEXT
        return _TEXT if (name, form) in self._misfits else form

    @cached_property
    def _splitter(self) -> core.CsvSplitter:
        return core.CsvSplitter(self._layout.delimiter, len(self.stored), self._header_cells)

    @cached_property
    def _header_cells(self) -> list[str]:
        return [*self.stored, *self._layout.names, f"\ufeff{self.stored[0]}"]

    @cached_property
    def _quoting(self) -> Quoting:
        return Quoting(self._layout.delimiter, len(self.stored))

    def _parse_untidy(
        self, block: bytes, line: int, is_last: bool
    ) -> tuple[pa.RecordBatch, bytes, int]:
        """Parses a block as it is. If that gives no row for each line, rewrites its quotes.

        Returns its rows, its end if that may belong to the next block, and the line of that end.
        """

        def damaged(offset: int, cause: str) -> None:
            place = f"{self.url}, line {line + block.count(10, 0, offset)}"
            report(DamageError(f"{place}: {cause}."), self._skip, "that row")

        escapes = b"\\" in block and b'\\"' in block  # a single byte is found far sooner
        odd = escapes or (b'"' in block and self._quoting.may_run_on(block))
        batch, rest = None if odd else self._parse(block), b""
        is_plain = b'"' not in block and b"\r" not in block
        lines = len(batch) if batch is not None and is_plain else _count_lines(block)
        if batch is None or len(batch) != lines:
            must_end = is_last or len(block) > 2 * BLOCK
            standard, rest = self._quoting.standard(block, must_end, damaged)
            if (batch := self._parse(standard)) is None:
                raise DamageError(f"{self.url}, from line {line} on: its line ends are mixed.")
        return self._data_rows(batch, block, line), rest, line + lines - rest.count(b"\n")

    def _blocks(self) -> Iterator[memoryview]:
        """The blocks of text below the header, and an empty one to mark the end."""
        blocks, end = self._lines.blocks(), memoryview(b"")
        above = (
            rb"(?:\xef\xbb\xbf)?+(?:[^\r\n]*+(?>\r\n|\r|\n)){%d}" % self._layout.lines_before_data
        )
        first = next(blocks, end)
        if (header := re.match(above, first)) and header.end() < len(first):
            yield first[header.end() :]
        yield from blocks
        yield end

    def _parse(self, block: bytes) -> pa.RecordBatch | None:
        """None if a row has too few fields or too many."""
        schema = self._schema
        if not block:
            return pa.record_batch([pa.array([], pa.string())] * len(schema), schema=schema)
        try:
            table = pacsv.read_csv(pa.BufferReader(block), *self._parser_options)
        except pa.ArrowInvalid:
            return None
        return next(iter(table.to_batches()), None)  # the block size above makes it one

    @cached_property
    def _parser_options(self) -> tuple[Any, ...]:
        return (
            pacsv.ReadOptions(
                use_threads=False, block_size=1 << 30, column_names=self._schema.names
            ),
            pacsv.ParseOptions(
                delimiter=self._layout.delimiter, newlines_in_values=True, ignore_empty_lines=False
            ),
            pacsv.ConvertOptions(
                check_utf8=False,
                column_types=self._schema,
                null_values=["", r"\N"],
                strings_can_be_null=True,
            ),
        )

    @cached_property
    def _schema(self) -> pa.Schema:
        return pa.schema((str(index), pa.string()) for index in range(len(self.stored)))

    def _data_rows(self, batch: pa.RecordBatch, block: bytes, line: int) -> pa.RecordBatch:
        """Without empty rows, and without the headers of parts that were merged into one file."""
        if all(column.null_count for column in batch.columns):
            batch = batch.filter(reduce(pc.or_, map(pc.is_valid, batch.columns)))
        names = self._header_cells
        if len(self.stored) < 2 or not len(batch):
            return batch
        suspects = pc.is_in(batch.column(batch.num_columns - 1), pa.array(names))
        if not suspects.true_count:
            return batch
        headers = reduce(
            pc.and_, (pc.is_in(c.fill_null(""), pa.array(names)) for c in batch.columns)
        )
        for row in batch.filter(headers).to_pylist():
            found = [(cell or "").strip("\ufeff ") for cell in row.values()]
            pattern = b".{1,4}".join(re.escape(cell.encode()) for cell in found if cell)
            where = re.search(pattern, block)
            place = f"{self.url}, line {line + block.count(10, 0, where.start() if where else 0)}"
            if found != self.stored:
                raise InputError(f"{place}: a second header, with its columns in another order.")
            _note(f"{place} repeats the header, and is passed over.")
        return batch.filter(pc.invert(headers))


def _trimmed(batch: pa.RecordBatch) -> pa.RecordBatch:
    if not batch.num_columns:
        return batch
    trimmed = map(pc.ascii_trim_whitespace, batch.columns)
    return pa.record_batch(
        [pc.if_else(pc.equal(c, ""), None, c) for c in trimmed], batch.schema.names
    )


def _count_lines(block: bytes) -> int:
    """Ten times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))


@cache
def _note(message: str) -> None:
    """Logs a warning once, however often the file is read."""
    logger.warning("%s", message)


def _are_numbers(values: Sequence[str]) -> bool:
    numbers, bad = cells.to_numbers(pa.array(values, pa.string()))
    return not bad.any() and bool((numbers == numbers).any())
