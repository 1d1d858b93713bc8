"""Brings the columns of table files into the few Arrow types that core reads."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from light.data.formats import cells
from light.data.formats.cells import ListFormat, is_text
from light.errors import InputError

_NATIVE = {dtype.id for dtype in (pa.int64(), pa.float32(), pa.float64(), pa.string(), pa.binary())}
_LIST = pa.list_(pa.null()).id
_WHOLE_DECIMALS = pa.decimal128(38, 0), pa.decimal256(76, 0)
_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


class Wanted(NamedTuple):
    """A column as a reader wants it."""

    name: str
    value: str  # the name of a core.Value; KEY to group rows by; ANY for the type that it has
    listed: bool = False  # a cell may hold several values
    sequence: bool = False  # a row holds a list of cells
    optional: bool = False  # it has a default, so no file needs to have it
    lists: ListFormat = ListFormat()  # how to split it, if it is text
    verbatim: bool = False  # ids in text are as they are written
    lenient: bool = False  # a value that does not fit is missing


def find(name: str, names: Collection[str]) -> str | None:
    """The column called `name`, or else the only one that differs in case or outer spaces."""
    if name in names:
        return name
    alike = [other for other in names if other.strip().casefold() == name.strip().casefold()]
    return alike[0] if len(alike) == 1 else None


def conform(array: pa.Array, wanted: Wanted, url: str) -> pa.Array:
    dtype = array.type
    if wanted.value != "KEY" and dtype.id == _LIST:
        dtype = dtype.value_type
    if dtype.id in _NATIVE and not wanted.sequence:
        return array
    try:
        if wanted.value == "KEY":
            return _values(array, "ID")
        if not wanted.sequence:
            return _cells(array, wanted.value)
        if types.is_null(array.type):
            return array.cast(pa.list_(pa.int64()))
        return _with_items(array, _cells(array.flatten(), wanted.value))
    except (pa.ArrowException, TypeError, AttributeError) as error:
        raise InputError(
            f'{url}: "{wanted.name}" holds {array.type}, which cannot be read this way ({error}).'
        ) from error


def is_list(dtype: pa.DataType) -> bool:
    return hasattr(dtype, "value_field") and not types.is_map(dtype)


def holds_text_lists(dtype: pa.DataType, wanted: Wanted) -> bool:
    """Whether a column of a format with types has to be split to give the lists that are wanted."""
    if (
        not wanted.listed
        or wanted.sequence
        or wanted.value not in ("ID", "NUMBER")
        or is_list(dtype)
    ):
        return False
    return is_text(dtype) and ("string" in str(dtype) or bool(wanted.lists.separator))


def to_numbers(array: pa.Array, labels: bool = False) -> np.ndarray:
    """As the reader takes numbers or labels, but with NaN for each value that is no number."""
    array = plain(array)
    if types.is_nested(array.type):
        return np.full(len(array), np.nan)
    if is_text(array.type):
        return cells.to_numbers(array, labels)[0]
    numbers = _values(array, "NUMBER").cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return np.where(numbers == np.iinfo(np.int64).min, np.nan, numbers)


def flat(batch: pa.RecordBatch) -> pa.RecordBatch:
    """The fields of a struct become columns called "struct.field", also within a list."""
    if not any(map(_has_fields, batch.schema.types)):
        return batch
    pairs = zip(batch.schema.names, batch.columns, strict=True)
    leaves = [leaf for name, column in pairs for leaf in _leaves(name, column)]
    return pa.record_batch([array for _, array in leaves], [name for name, _ in leaves])


def roots(schema: pa.Schema) -> dict[str, str]:
    """For each column that `flat` gives, the one that it comes from."""
    found: dict[str, str] = {}
    for name, dtype in zip(schema.names, schema.types, strict=True):
        leaves = _leaves(name, pa.nulls(0, dtype)) if _has_fields(dtype) else [(name, None)]
        found |= {leaf: name for leaf, _ in leaves}
    return found


def _has_fields(dtype: pa.DataType) -> bool:
    return _has_fields(dtype.value_type) if is_list(dtype) else types.is_struct(dtype)


def _leaves(name: str, array: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    if not _has_fields(array.type):
        yield name, array
    elif is_list(array.type):
        for leaf, items in _leaves(name, array.flatten()):
            yield leaf, _with_items(array, items)
    else:
        for field, values in zip(array.type, array.flatten(), strict=True):
            yield from _leaves(f"{name}.{field.name}", values)


def plain(array: pa.Array) -> pa.Array:
    """Casts to a type that every Arrow function takes. Lists of lists are joined, as in reading."""
    dtype = array.type
    if dtype.id in _NATIVE:
        return array
    if is_list(dtype):
        items = plain(array.flatten())
        if is_list(items.type):
            return _with_items(array, items.flatten(), _offsets(items))
        return _with_items(array, items)
    if types.is_dictionary(dtype):
        return plain(array.dictionary).take(array.indices)
    if isinstance(dtype, pa.UuidType):
        return _uuid_text(array.storage)
    if isinstance(dtype, pa.BaseExtensionType):
        return plain(array.storage)
    if is_text(dtype):
        return array.cast(pa.string() if "string" in str(dtype) else pa.binary())
    return array.cast(pa.float32()) if types.is_float16(dtype) else array


def join(parts: Sequence[pa.Table], rows: Sequence[int] | np.ndarray) -> pa.Table:
    """Concatenates tables of so many `rows`, whose columns may differ as files do over time."""
    if all(part.num_columns and part.schema.equals(parts[0].schema) for part in parts):
        return pa.concat_tables(parts) if parts else pa.table({})
    pieces: dict[str, dict[int, pa.Array]] = {}
    for index, part in enumerate(parts):
        own = set(part.column_names)
        others = [name for name in pieces if name not in own]
        for name, column in zip(part.column_names, part.columns, strict=True):
            known = name if name in pieces else find(name, others) or name
            pieces.setdefault(known, {})[index] = column.combine_chunks()
    return pa.table(
        {
            name: _join([found.get(index) or pa.nulls(count) for index, count in enumerate(rows)])
            for name, found in pieces.items()
        }
    )


def _join(pieces: list[pa.Array]) -> pa.Array:
    dtypes = list(dict.fromkeys(piece.type for piece in pieces if not types.is_null(piece.type)))
    if len(dtypes) > 1 and any(map(is_list, dtypes)):
        lists = [piece if is_list(piece.type) else as_lists(piece) for piece in pieces]
        lengths = pa.concat_arrays([pc.list_value_length(part) for part in lists])
        offsets = np.append(0, np.cumsum(lengths.fill_null(0)))
        items = _join([part.flatten() for part in lists])
        return pa.ListArray.from_arrays(
            pa.array(offsets, pa.int32()), items, mask=lengths.is_null()
        )
    if len(dtypes) <= 1 or any(map(types.is_nested, dtypes)):  # what cannot be read may be left out
        dtype = next(iter(dtypes), pa.null())
        return pa.concat_arrays([p if p.type == dtype else pa.nulls(len(p), dtype) for p in pieces])
    if not all(types.is_temporal(dtype) for dtype in dtypes):
        pieces = [_values(p, "ANY") if types.is_boolean(p.type) else p for p in pieces]
    with suppress(pa.ArrowException):
        parts = [pa.table([piece], [""]) for piece in pieces]
        return pa.concat_tables(parts, promote_options="permissive").column(0).combine_chunks()
    if any(map(types.is_binary, dtypes)):  # some files hold numbers, and others text
        pieces = [p if types.is_binary(p.type) else p.cast(pa.string()) for p in pieces]
        with suppress(pa.ArrowInvalid):
            return pa.concat_arrays([piece.cast(pa.string()) for piece in pieces])
        return pa.concat_arrays([piece.cast(pa.binary()) for piece in pieces])
    return pa.concat_arrays([piece.cast(pa.string()) for piece in pieces])


def as_lists(values: pa.Array) -> pa.Array:
    return pa.ListArray.from_arrays(np.arange(len(values) + 1), values, mask=values.is_null())


def _uuid_text(storage: pa.Array) -> pa.Array:
    """As UUIDs are written in every format that has no type for them."""
    raw = np.frombuffer(storage.buffers()[1], np.uint8)[16 * storage.offset :][: 16 * len(storage)]
    digits = np.frombuffer(raw.tobytes().hex().encode(), np.uint8).reshape(-1, 32)
    text = np.ascontiguousarray(np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1))
    return pa.array(text.view("S36").ravel(), pa.binary(), np.asarray(storage.is_null())).cast(
        "utf8"
    )


def _cells(array: pa.Array, value: str) -> pa.Array:
    """One value or one list a row. Lists of lists are joined."""
    if not is_list(array.type):
        return _values(array, value)
    items = array.flatten()
    if is_list(items.type):
        items = _cells(items, value)
        return _with_items(array, items.flatten(), _offsets(items))
    return _with_items(array, _values(items, value))


def _offsets(lists: pa.Array) -> np.ndarray:
    """Where each list starts in `lists.flatten()`."""
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    return np.concatenate([[0], np.cumsum(lengths)])


def _with_items(lists: pa.Array, items: pa.Array, starts: np.ndarray | None = None) -> pa.Array:
    offsets = _offsets(lists) if starts is None else starts[_offsets(lists)]
    nulls = lists.is_null() if lists.null_count else None
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), items, mask=nulls)


def _values(array: pa.Array, value: str) -> pa.Array:
    dtype, fractional = array.type, value in ("FLOAT", "NUMBER")
    if dtype.id in _NATIVE:
        return array
    if isinstance(dtype, pa.BaseExtensionType):
        return _values(plain(array) if value == "ID" else array.storage, value)
    if types.is_dictionary(dtype):
        return _values(array.dictionary, value).take(array.indices)
    if types.is_null(dtype):
        return array.cast(pa.binary() if value == "BYTES" else pa.int64())
    if types.is_temporal(dtype):
        ticks = array.view(pa.int32() if dtype.bit_width == 32 else pa.int64()).cast(pa.int64())
        if not fractional:
            return ticks
        per_second = (
            1 / 86400 if types.is_date32(dtype) else _PER_SECOND[getattr(dtype, "unit", "ms")]
        )
        return pc.divide(ticks.cast(pa.float64(), safe=False), per_second)
    if types.is_decimal(dtype) and dtype.scale:
        with suppress(pa.ArrowInvalid):  # it has fractions
            return _values(array.cast(_WHOLE_DECIMALS[dtype.bit_width > 128]), value)
    if types.is_floating(dtype) or (types.is_decimal(dtype) and (fractional or dtype.scale)):
        return array.cast(pa.float64())
    if types.is_uint64(dtype) or types.is_decimal(dtype):  # these may not fit an int64
        target = pa.string() if value == "ID" else pa.float64() if fractional else pa.int64()
        return array.cast(target, safe=not fractional)
    if types.is_integer(dtype) or types.is_boolean(dtype):
        return array.cast(pa.int64())
    return array.cast(pa.binary())
