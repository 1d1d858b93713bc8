"""Brings the columns of Parquet and CSV files into the few Arrow types that core reads."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from light.errors import InputError

_NATIVE = {kind.id for kind in (pa.int64(), pa.float32(), pa.float64(), pa.string(), pa.binary())}
_LIST = pa.list_(pa.null()).id
_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


class Wanted(NamedTuple):
    """A column as a reader wants it."""

    name: str
    value: str  # the name of a core.Value; KEY to group rows by; ANY for the type that it has
    listed: bool = False  # a cell may hold several values
    steps: bool = False  # a row holds a list of cells
    optional: bool = False  # it has a default, so no file needs to have it


def find(name: str, names: Collection[str]) -> str | None:
    """The column called `name`, or else the only one that differs in case or outer spaces."""
    if name in names:
        return name
    alike = [other for other in names if other.strip().casefold() == name.strip().casefold()]
    return alike[0] if len(alike) == 1 else None


def conform(array: pa.Array, wanted: Wanted, url: str) -> pa.Array:
    kind = array.type
    if wanted.value != "KEY" and kind.id == _LIST:
        kind = kind.value_type
    if kind.id in _NATIVE and not wanted.steps:
        return array
    try:
        if wanted.value == "KEY":
            return _values(array, "ID")
        if not wanted.steps:
            return _cells(array, wanted.value)
        if types.is_null(array.type):
            return array.cast(pa.list_(pa.int64()))
        return _with_items(array, _cells(array.flatten(), wanted.value))
    except (pa.ArrowException, TypeError, AttributeError) as error:
        raise InputError(
            f'{url}: "{wanted.name}" holds {array.type}, which cannot be read this way ({error}).'
        ) from error


def is_list(kind: pa.DataType) -> bool:
    return hasattr(kind, "value_field")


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
    kind, fractional = array.type, value in ("FLOAT", "NUMBER")
    if kind.id in _NATIVE:
        return array
    if isinstance(kind, pa.BaseExtensionType):
        return _values(array.storage, value)
    if types.is_dictionary(kind):
        return _values(array.dictionary, value).take(array.indices)
    if types.is_null(kind):
        return array.cast(pa.binary() if value == "BYTES" else pa.int64())
    if types.is_temporal(kind):
        ticks = array.view(pa.int32() if kind.bit_width == 32 else pa.int64()).cast(pa.int64())
        if not fractional:
            return ticks
        per_second = (
            1 / 86400 if types.is_date32(kind) else _PER_SECOND[getattr(kind, "unit", "ms")]
        )
        return pc.divide(ticks.cast(pa.float64(), safe=False), per_second)
    if types.is_floating(kind) or (types.is_decimal(kind) and (fractional or kind.scale)):
        return array.cast(pa.float64())
    if types.is_uint64(kind) or types.is_decimal(kind):  # these may not fit an int64
        target = pa.string() if value == "ID" else pa.float64() if fractional else pa.int64()
        return array.cast(target, safe=not fractional)
    if types.is_integer(kind) or types.is_boolean(kind):
        return array.cast(pa.int64())
    return array.cast(pa.binary())
