"""Numbers the slices that a column of the log cuts its rows into."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from light.data.formats import arrow_types
from light.errors import InputError

MOST_SLICES = 10_000
"""Each takes a file, and a line of the report."""
RANGES = 10
MISSING = "(missing)"
_FEW_AMOUNTS = 50  # so few, as of ratings or of bid levels, are each a slice


class Slices:
    """A slice for each value. Amounts are cut into ranges, at the deciles of the first rows."""

    def __init__(self, field: pa.Field) -> None:
        if pa.types.is_nested(field.type):
            held = "lists" if arrow_types.is_list(field.type) else "records"
            raise InputError(f'--by needs one value a row, but "{field.name}" holds {held}.')
        self.column = field.name
        self._numbers: dict[Any, int] = {}
        self._edges: np.ndarray | None = None

    def numbers_of(self, values: pa.Array) -> np.ndarray:
        if pa.types.is_dictionary(values.type):
            values = values.dictionary_decode()
        if pa.types.is_floating(values.type):
            values = self._in_ranges(values.to_numpy(zero_copy_only=False))
        encoded = pc.dictionary_encode(values, null_encoding="encode")
        found = (None if value in ("", b"") else value for value in encoded.dictionary.to_pylist())
        numbers = [self._numbers.setdefault(value, len(self._numbers)) for value in found]
        if len(self._numbers) > MOST_SLICES:
            raise InputError(
                f'--by: "{self.column}" has more than {MOST_SLICES:,} values. '
                "Name a column with fewer."
            )
        return np.array(numbers)[encoded.indices.to_numpy()]

    def names(self) -> dict[int, str]:
        """By number, in the order of the values."""
        values = sorted(self._numbers, key=lambda value: (value is None, value))
        return {self._numbers[value]: self._name(value) for value in values}

    def _in_ranges(self, amounts: np.ndarray) -> pa.Array:
        known = amounts[np.isfinite(amounts)]
        if not self._numbers and len(np.unique(known)) > _FEW_AMOUNTS and (known % 1).any():
            deciles = np.quantile(known, np.arange(1, RANGES) / RANGES)
            # Rounded, so that a range's name says exactly what it holds.
            digits = 2 - int(np.floor(np.log10(np.ptp(deciles) or np.ptp(known))))
            edges = [round(float(edge), digits) for edge in deciles]
            self._edges = np.unique(np.array(edges, amounts.dtype))
        values = amounts if self._edges is None else np.searchsorted(self._edges, amounts, "right")
        self._float = amounts.dtype.type
        return pa.array(values, mask=np.isnan(amounts))

    def _name(self, value: Any) -> str:
        if value is None:
            return MISSING
        if self._edges is not None:
            edges = ["-inf", *map(_written, self._edges), "inf"]
            return f"[{edges[value]}, {edges[value + 1]})"
        if isinstance(value, float):
            return _written(self._float(value))
        return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def _written(number: np.floating) -> str:
    return str(number).removesuffix(".0")
