"""Keeps scored rows on disk, so that memory does not grow with the log."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

PART_ROWS = 1 << 17
"""Enough for NumPy's calls to cost little, and few enough to sort in a few megabytes."""
_FAN_OUT_BITS = 6  # more files at a time would make each write small


class Spill:
    """Records in a new file in `folder`. Those that are added together are read together."""

    def __init__(self, folder: Path, dtype: np.dtype) -> None:
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
            self._path = Path(file.name)
        self.dtype, self.rows = dtype, 0
        self._parts = [0]

    def add(self, records: np.ndarray) -> None:
        try:
            with self._path.open("ab") as file:
                file.write(records.tobytes())
        except OSError as error:
            raise OSError(
                f"Could not keep the scores in {self._path.parent}: {error.strerror}. "
                "Set TMPDIR to a folder with more room."
            ) from None
        if self._parts[-1] and self._parts[-1] + len(records) > PART_ROWS:
            self._parts.append(0)
        self._parts[-1] += len(records)
        self.rows += len(records)

    def parts(self) -> Iterator[np.ndarray]:
        with self._path.open("rb") as file:
            for rows in self._parts:
                yield np.fromfile(file, self.dtype, rows)

    def split(self, keys_of: Callable[[np.ndarray], np.ndarray]) -> Iterator[tuple[int, "Spill"]]:
        """The records of each key that is not negative, in their order. Each lasts to the next."""
        spills: dict[int, Spill] = {}
        for part in self.parts():
            order = np.argsort(keys := keys_of(part), kind="stable")
            found, starts = np.unique(keys[order], return_index=True)
            for key, records in zip(found.tolist(), np.split(part[order], starts[1:]), strict=True):
                if key >= 0:
                    if key not in spills:
                        spills[key] = Spill(self._path.parent, self.dtype)
                    spills[key].add(records)
        for key, spill in spills.items():
            yield key, spill
            spill._path.unlink()

    def grouped(self, field: str, used_bits: int = 0) -> Iterator[np.ndarray]:
        """Parts that each hold all records of some values of a hash. Negative ones are left out."""
        if self.rows <= PART_ROWS or self._has_one_value(field):
            records = np.fromfile(self._path, self.dtype)
            yield records[records[field] >= 0]
            return

        def next_bits(part: np.ndarray) -> np.ndarray:
            bits = (part[field] >> used_bits) % (1 << _FAN_OUT_BITS)
            return np.where(part[field] < 0, -1, bits).astype(np.int8)

        for _, spill in self.split(next_bits):
            yield from spill.grouped(field, used_bits + _FAN_OUT_BITS)

    def _has_one_value(self, field: str) -> bool:
        first = np.fromfile(self._path, self.dtype, 1)[field][0]
        return first >= 0 and all((part[field] == first).all() for part in self.parts())
