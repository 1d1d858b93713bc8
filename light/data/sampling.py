"""A look at a log without reading all of it. Imports no TensorFlow."""

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from light._native import core
from light.data.formats import arrow_types, cells, examples, text_types
from light.data.formats.arrow_types import Wanted
from light.data.formats.cells import BadValueError, ListFormat
from light.data.formats.delimited import Csv
from light.data.formats.raw import open_raw
from light.data.formats.table_file import folder_columns
from light.data.options import Options
from light.data.scan import scan
from light.data.source import Source
from light.data.stores import File, Files, list_files
from light.data.stores.listing import common_folder
from light.errors import InputError

_ESTIMATED_FILES = 16
_PROBED_ROWS = 256

Formats = Mapping[str, ListFormat | None]
"""How columns of text hold lists; None for one that holds single values."""


def sample(
    files: Files,
    rows: int = 10_000,
    format: str | Csv | None = None,
    columns: Collection[str] | None = None,
    lists: Collection[str] = (),
) -> pa.Table:
    """Up to `rows` rows of raw values, in short runs from all over the log, and in its order.

    An Example's feature is a list column if it ever holds several values, and a column of text if
    it looks like one or is among `lists`. What a row lacks is null; a column that none of the rows
    has is left out.
    """
    files = [files] if isinstance(files, str | os.PathLike) else list(files)
    listed = list_files(files)
    found = scan(listed, source_of(listed, columns or (), Options(format=format)), rows, columns)
    table = found.table.filter(found.is_fair) if found.table.num_columns else found.table
    if columns is None:
        table = without_outer_folders(table, found.schemaless, files)
    return typed(table, found.schemaless, lists)


def head(
    source: Source, file: File, rows: int, columns: Collection[str] | None = None
) -> tuple[pa.Table, set[str]]:
    """A file's first rows, and the columns whose text may stand for anything, for `typed`."""
    parts, counts = [], [0]
    with open_raw(source, file, columns) as raw:
        for piece in raw.pieces():
            counts.append(min(piece.rows, rows - sum(counts)))
            parts.append(piece.take(np.arange(counts[-1])))
            if sum(counts) == rows:
                break
    table = arrow_types.join(parts, counts[1:])
    if source.format == "tfrecord" and parts:
        table = examples.to_columns(table, columns)
    return table, raw.schemaless


def estimate_rows(files: Files, format: str | Csv | None = None) -> int:
    """About how many rows the files hold, going by the starts of a few."""
    listed = list_files(files)
    source = source_of(listed, (), Options(format=format))
    # By bytes, since most parts of a log may be empty.
    ends = np.cumsum([file.size for file in listed])
    spots = (np.arange(_ESTIMATED_FILES) + 0.5) * ends[-1] / _ESTIMATED_FILES
    indices, counts = np.unique(np.searchsorted(ends, spots), return_counts=True)
    chosen = {file: file.size for file in listed if file.size}
    if len(chosen) > _ESTIMATED_FILES:
        shares = counts * ends[-1] / _ESTIMATED_FILES
        chosen = {listed[index]: share for index, share in zip(indices, shares, strict=True)}
    return round(sum(_estimate(source, file) * size / file.size for file, size in chosen.items()))


def with_text_lists(
    columns: list[core.Column], files: list[File], options: Options
) -> list[core.Column]:
    """Gives a separator to each list that the first Examples hold as one string of text."""
    unsettled = [column for column in columns if column.or_sequence and not column.separators]
    file = next((file for file in files if file.size), None)
    if unsettled and file:
        source = Source(format="tfrecord", timeout=options.timeout)
        with suppress(InputError):  # the reader reports it on reaching this file
            names = {column.name for column in unsettled}
            schema = typed(*head(source, file, _PROBED_ROWS, names)).schema
            found = {field.name: list_format_of(field) for field in schema}
            for column in unsettled:
                if format := found.get(column.name):
                    column.separators = format.separator
    return columns


def source_of(files: Sequence[File], columns: Collection[str], options: Options) -> Source:
    return Source.of(files, [Wanted(name, "ANY") for name in columns], options)


def without_outer_folders(table: pa.Table, schemaless: set[str], files: Files) -> pa.Table:
    """A folder such as `run=17` that holds the whole log says nothing about its rows."""
    outer = folder_columns(common_folder(files))
    return table.drop_columns(
        [
            name
            for name in table.column_names
            if name in outer
            and name in schemaless
            and table[name].unique().to_pylist() == [outer[name]]
        ]
    )


def typed(
    table: pa.Table,
    schemaless: set[str],
    lists: Collection[str] = (),
    formats: Formats | None = None,
    verbatim: Collection[str] = (),
) -> pa.Table:
    """With text read as the lists and numbers that it holds, or that `formats` says it holds.

    Where a format has types, a string that is no list stays one. The field of a list that was
    text has its format as metadata, which `list_format_of` reads.
    """
    fields, arrays = [], []
    for name, column in zip(table.column_names, table.columns, strict=True):
        array, format = column.combine_chunks(), None
        if (text := cells.as_text(array)) is not None:
            if formats is not None:
                format = formats[name]
            else:
                format = text_types.list_format(text) or (ListFormat() if name in lists else None)
            if format is not None:
                array = _lists(name, text, format, name in verbatim)
            elif name in schemaless and name not in verbatim:
                array = text_types.typed(name, text)
        metadata = format and {"separator": format.separator, "weighted": "1" * format.weighted}
        fields.append(pa.field(name, array.type, metadata=metadata))
        arrays.append(array)
    return pa.table(arrays, schema=pa.schema(fields))


def list_format_of(field: pa.Field) -> ListFormat | None:
    known = field.metadata or {}
    if b"separator" not in known:
        return None
    return ListFormat(known[b"separator"].decode(), bool(known[b"weighted"]))


def _lists(name: str, text: pa.Array, format: ListFormat, verbatim: bool) -> pa.Array:
    try:
        lists = cells.split(text, format)
    except BadValueError as error:
        raise InputError(f'The column "{name}" {error.args[1]}.') from None
    entries = lists.values if verbatim else text_types.typed(name, lists.values)
    return pa.ListArray.from_arrays(lists.offsets, entries, mask=lists.is_null())


def _estimate(source: Source, file: File) -> float:
    if source.format == "tfrecord":
        return examples.estimate_rows(source, file)
    with source.open_table(file) as table:
        return table.estimate_rows()
