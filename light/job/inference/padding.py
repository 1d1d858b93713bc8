"""Finds the value with which a log fills its lists up to one length."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from light.job.inference.traits import Column

_USUAL = ("", "0", "-1")  # these count even if the lists are filled up to several lengths


def padding(column: Column) -> str | None:
    """A value that is often repeated at one end of a list, and is never found between others."""
    lengths = column.lengths[column.lengths > 0] if column.is_list else np.zeros(0, int)
    if not len(lengths) or pa.types.is_nested(column.values.type) or column.has_fractions:
        return None
    codes, ends = column.codes, np.cumsum(lengths)
    for edge, inward in (ends - 1, -1), (ends - lengths, 1):
        code = int(np.bincount(codes[edge] + 1).argmax()) - 1
        is_it = codes == code
        follows = np.roll(is_it, inward)  # whether the entry next to it, towards the edge, is it
        follows[edge] = True
        repeats = (is_it[edge] & is_it[(edge + inward) % len(codes)])[lengths > 1].sum()
        strays = (is_it & ~follows).sum()
        if repeats >= 0.05 * len(lengths) and strays <= 0.001 * is_it.sum() and not is_it.all():
            value = _text(column, code)
            if value in _USUAL or (lengths == lengths.max()).all():
                return value
    return None


def without_padding(columns: Mapping[str, Column], values: Mapping[str, str]) -> dict[str, Column]:
    """A list that shows no padding of its own goes with a padded one of the same lengths."""
    kept = {name: _differs(columns[name], value) for name, value in values.items()}
    stripped = dict(columns)
    for name, column in columns.items():
        alike = (n for n in kept if column.is_list and _same_lengths(columns[n], column))
        if lead := name if name in kept else next(alike, None):
            starts = np.append(0, np.cumsum(kept[lead]))[np.append(0, np.cumsum(column.lengths))]
            entries = column.cells.flatten().filter(kept[lead])
            stripped[name] = Column(name, pa.LargeListArray.from_arrays(starts, entries))
    return stripped


def _same_lengths(a: Column, b: Column) -> bool:
    return np.array_equal(a.lengths, b.lengths)


def _differs(column: Column, value: str) -> np.ndarray:
    counts = np.bincount(column.codes + 1)  # padding is among the commonest, so look there first
    codes = (code for code in np.argsort(-counts) - 1 if _text(column, code) == value)
    return column.codes != next(codes, -2)


def _text(column: Column, code: int) -> str:
    """As the reader hashes it."""
    value = column.distinct[code].as_py() if code >= 0 else b""
    return value.decode(errors="replace") if isinstance(value, bytes) else str(int(value))
