"""TFRecord files of Examples as Arrow tables, for looking at a log. Imports no TensorFlow."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pyarrow as pa

from light._native import core
from light.data.formats import arrow_types, cells, detection
from light.data.options import Options
from light.data.plan import make_plan
from light.data.recipe import new_column
from light.data.sharding import with_folders
from light.data.source import Source
from light.data.stores import File
from light.errors import InputError

# A table of records has these columns, whose names no feature has.
RECORD, NUMBER, _OFFSET, _URL = (f"\0{name}" for name in ("record", "number", "offset", "url"))
_PIECE_ROWS = 1_024
_FRAME = 16  # bytes around a record
_HEAD = 1 << 20
_BYTES, _FLOAT = 1, 2  # field numbers of the kinds of a Feature


def pieces(source: Source, file: File) -> Iterator[pa.Table]:
    """The file's records, each with its number, its offset and its file."""
    on_corrupt = "skip" if source.skip_corrupt else "raise"
    options = Options(threads=1, buffer_size=_HEAD, timeout=source.timeout, on_corrupt=on_corrupt)
    plan = make_plan([file], None, _PIECE_ROWS, options)
    plan.only_examples = True
    number = offset = 0
    try:
        for [(offsets, data)] in core.Reader(plan):
            records = cells.from_core((offsets, data), pa.large_binary())
            numbers = np.arange(len(records))
            starts = offset + offsets[:-1] + _FRAME * numbers
            url = pa.DictionaryArray.from_arrays(np.zeros(len(records), np.int32), [file.url])
            yield pa.table({RECORD: records, NUMBER: number + numbers, _OFFSET: starts, _URL: url})
            number, offset = number + len(records), offset + offsets[-1] + _FRAME * len(records)
    except core.Error as error:
        raise InputError(str(error)) from None


def estimate_rows(source: Source, file: File) -> float:
    with source.open(file) as stream:
        content, stored = detection.inflated(stream.read(_HEAD) or b"", 16 * _HEAD)
    records = offset = 0
    while core.starts_with_record(content[offset : offset + 12]):
        records += 1
        offset += _FRAME + int.from_bytes(content[offset : offset + 8], "little")
    return records * len(content) / offset * file.size / stored if records else 0


def feature_types(records: pa.Table) -> dict[str, set[int]]:
    return core.feature_types(cells.to_core(records[RECORD].combine_chunks()))


def labels(records: pa.Table, name: str) -> np.ndarray:
    column = new_column(name, core.Value.LABEL, core.Layout.PADDED, keep=1, lenient=True)
    return _decode(records, [column])[0]


def to_columns(records: pa.Table, names: Collection[str] | None) -> pa.Table:
    """The features of these records, beside any other columns that their table has."""
    try:
        features = _features(records, names)
    except InputError:  # files may differ in a feature's type, and an error names its file
        urls = records[_URL].cast(pa.string()).to_numpy()
        starts = np.flatnonzero(np.append(True, urls[1:] != urls[:-1]))
        ends = [*starts[1:], len(urls)]
        parts = [_features(records[a:b], names) for a, b in zip(starts, ends, strict=True)]
        features = arrow_types.join(parts, np.subtract(ends, starts))
    columns = {n: records[n] for n in records.column_names if n[:1] != "\0"}
    columns = {name: column for name, column in columns.items() if names is None or name in names}
    return pa.table(columns | dict(zip(features.column_names, features.columns, strict=True)))


def _features(records: pa.Table, names: Collection[str] | None) -> pa.Table:
    """A feature is a list column if it is a feature list, or ever holds several values."""
    surveyed = feature_types(records)
    kinds = {n: surveyed[n] for n in (surveyed if names is None else names) if n in surveyed}
    columns = [
        new_column(
            name,
            _value(records, name, seen),
            core.Layout.RAGGED,
            or_sequence=core.FEATURE_LIST in seen,
        )
        for name, seen in kinds.items()
    ]
    outputs, arrays = iter(_decode(records, columns)), []
    for seen, values, splits in zip(kinds.values(), outputs, outputs, strict=False):
        lengths = np.diff(splits)
        items = cells.from_core(values, pa.binary()) if _BYTES in seen else pa.array(values)
        if not seen - {core.FEATURE_LIST}:
            arrays.append(pa.nulls(len(lengths)))
        elif lengths.max() > 1 or core.FEATURE_LIST in seen:
            arrays.append(pa.ListArray.from_arrays(splits, items, mask=pa.array(lengths == 0)))
        else:
            arrays.append(items.take(pa.array(splits[:-1], mask=lengths == 0)))
    return pa.table(arrays, list(kinds))


def _value(records: pa.Table, name: str, kinds: set[int]) -> core.Value:
    if _BYTES in kinds and kinds - {_BYTES, core.FEATURE_LIST}:
        raise InputError(
            f'{records[_URL][0]}: "{name}" holds strings in some records and numbers in others.'
        )
    if _BYTES in kinds:
        return core.Value.BYTES
    return core.Value.NUMBER if _FLOAT in kinds else core.Value.INT64


def _decode(records: pa.Table, columns: Sequence[core.Column]) -> list:
    plan = core.Plan()
    plan.columns = list(columns)
    split = core.Split(records[_URL][0].as_py(), 0, 0)
    with_folders(split, [column.name for column in columns if column.lenient])
    strings = cells.to_core(records[RECORD].combine_chunks())
    places = (records[name].to_numpy() for name in (NUMBER, _OFFSET))
    try:
        return core.decode_examples(plan, split, strings, *places)
    except core.Error as error:
        raise InputError(str(error)) from None
