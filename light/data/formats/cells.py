"""Core's reading of text, for Arrow arrays. See csrc/text/cells.h."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from light._native import core

Strings = tuple[np.ndarray, np.ndarray]
"""As core takes and gives them: offsets, and the bytes that they point into."""


class ListFormat(NamedTuple):
    """How a column of text holds lists."""

    separator: str = ""
    """If empty, any of the usual separators counts."""
    weighted: bool = False
    """Whether entries are written `id:weight`."""


class BadValueError(Exception):
    """Holds a cell's index, and what is wrong with it."""


def is_text(dtype: pa.DataType) -> bool:
    """Whether a value of this type, or each entry of a list of this type, is a string."""
    while hasattr(dtype, "value_type") and not pa.types.is_map(dtype):
        dtype = dtype.value_type
    return not pa.types.is_nested(dtype) and ("string" in str(dtype) or "binary" in str(dtype))


def as_text(array: pa.Array) -> pa.Array | None:
    """As strings, if it holds single values that are text."""
    if pa.types.is_nested(array.type) or not is_text(array.type):
        return None
    try:
        text = array.cast(pa.string())
        text.validate(full=True)
    except pa.ArrowInvalid:
        return None
    return text


def stored_bytes(text: pa.Array) -> bytes:
    """Those of all cells in a row, and of any that a slice leaves out."""
    return bytes(text.buffers()[2] or b"")


def to_core(text: pa.Array) -> Strings:
    """Nulls become empty."""
    text = text.cast(pa.large_binary())
    text = text.fill_null(b"") if text.null_count else text
    _, offsets, data = text.buffers()
    offsets = np.frombuffer(offsets, np.int64)[text.offset : text.offset + len(text) + 1]
    return offsets - offsets[0], np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]


def from_core(strings: Strings, dtype: pa.DataType) -> pa.Array:
    """`dtype` is string, binary or large binary. Empty strings become null."""
    offsets, data = strings
    valid = np.packbits(np.diff(offsets) > 0, bitorder="little")
    buffers = [pa.py_buffer(part) for part in (valid, offsets, data)]
    large = pa.large_string() if dtype == pa.string() else pa.large_binary()
    return pa.Array.from_buffers(large, len(offsets) - 1, buffers).cast(dtype)


def split(text: pa.Array, format: ListFormat, checked: bool = True) -> pa.ListArray:
    starts, entries, shortened = core.split_cells(to_core(text), *format)
    if checked and shortened >= 0:
        raise BadValueError(shortened, core.SHORTENED)
    mask = text.is_null() if text.null_count else None
    return pa.ListArray.from_arrays(
        pa.array(starts, pa.int32()), from_core(entries, text.type), mask=mask
    )


def without_zero_fractions(ids: pa.Array) -> pa.Array:
    if b"." not in stored_bytes(ids):
        return ids
    return from_core(core.without_zero_fractions(to_core(ids)), ids.type)


def to_numbers(text: pa.Array, labels: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """The cells as float64, with NaN for a missing one, and which of them are no number."""
    return core.to_numbers(to_core(text), labels)
