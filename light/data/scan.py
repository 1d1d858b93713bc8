"""Reads through a log for a sample that spans all of it. Imports no TensorFlow."""

from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from light.data.faults import DamageError, report
from light.data.formats import arrow_types, examples
from light.data.formats.raw import RawFile, open_raw
from light.data.reservoir import GOLDEN, Reservoir
from light.data.source import Source
from light.data.stores import File

STRETCH = 2_048
"""Rows whose clicks are counted together."""
EACH_CLASS = 500
"""Clicks, and non-clicks, that a scan looks for however rare they are."""
_LEAST_SEGMENTS, _LEAST_BYTES = 16, 64 << 20  # read before a scan may leave the rest out
_SEGMENT_BYTES = 32 << 20  # of a file that can be entered in the middle
_GLANCING_THREADS = 8  # more than the cores, since they mostly wait for the store


@dataclass
class FileColumns:
    """What was seen of one file's columns."""

    file: File
    rows: int = 0
    """The rows that were looked at."""
    names: dict[str, bool] = field(default_factory=dict)
    """For each column seen, whether it had a value."""

    def has(self, name: str) -> bool | None:
        """Whether the column has a value in this file; None if it is not there at all."""
        return self.names.get(arrow_types.find(name, self.names) or name)

    def add(self, raw: RawFile) -> None:
        self.rows += raw.rows
        for name, filled in raw.names.items():
            self.names[name] = filled or self.names.get(name, False)


@dataclass
class Scan:
    """A fair sample in the log's order, with further rows of a rare class among them."""

    table: pa.Table
    """The sampled rows. Their text is not yet read as numbers or lists."""
    schemaless: set[str]
    """The columns whose text may stand for anything."""
    is_fair: np.ndarray
    labels: np.ndarray
    """Of the table's rows; NaN where one is missing or no number."""
    files: list[FileColumns]
    rows: int
    """The rows in the log; an estimate unless all of it was read."""
    stretches: np.ndarray
    """The rows and the clicks of each stretch that was read, in the log's order."""
    record_bytes: float
    """The mean size of a TFRecord record."""

    def row_bytes(self, columns: Collection[str]) -> float:
        """What a reader of these columns holds for a row that it has not yet decoded."""
        there = set(columns) & set(self.table.column_names)
        size = sum(self.table[name].nbytes for name in there)
        return self.record_bytes or size / max(len(self.table), 1)


class _Segment(NamedTuple):
    file: int
    part: int
    parts: int


def scan(
    files: Sequence[File],
    source: Source,
    rows: int,
    columns: Collection[str] | None = None,
    label: str | None = None,
) -> Scan:
    """Reads segments from all over the log, until it has read enough and has seen both classes."""
    seen = [FileColumns(file) for file in files]
    reservoir, schemaless = Reservoir(rows, EACH_CLASS if label else 0), set()
    stretches: dict[_Segment, list[np.ndarray]] = {}
    read_bytes, counted = 0.0, np.zeros(2)
    for segment in _spread(_segments(files, source)):
        file, own = files[segment.file], stretches.setdefault(segment, [])
        try:
            with open_raw(source, file, columns) as raw:
                for piece in raw.pieces(segment.part, segment.parts):
                    labels = piece.labels(label) if label else np.zeros(piece.rows)
                    reservoir.offer(piece, labels, segment.file)
                    both = np.stack([np.ones(piece.rows), labels == 1], axis=1)
                    own.append(np.add.reduceat(both, np.arange(0, piece.rows, STRETCH)))
                    counted += own[-1].sum(axis=0)
                seen[segment.file].add(raw)
                schemaless |= raw.schemaless
        except DamageError as error:
            report(error, source.skip_corrupt, "the rest of the file")
        read_bytes += file.size / segment.parts
        has_both = not label or min(counted[1], counted[0] - counted[1]) >= EACH_CLASS
        if len(stretches) >= _LEAST_SEGMENTS and read_bytes >= _LEAST_BYTES and has_both:
            break
    table, is_fair, labels = reservoir.finish()
    record_bytes = 0.0
    if source.format == "tfrecord" and len(table):
        record_bytes = table[examples.RECORD].nbytes / len(table)
        table = examples.to_columns(table, columns)
    size = round(counted[0] * sum(file.size for file in files) / max(read_bytes, 1))
    in_order = [counts for segment in sorted(stretches) for counts in stretches[segment]]
    return Scan(
        table,
        schemaless,
        is_fair,
        labels,
        seen,
        size,
        np.concatenate([np.zeros((0, 2)), *in_order]),
        record_bytes,
    )


def glance(files: Sequence[FileColumns], source: Source, columns: Collection[str]) -> None:
    """Fills in the names of the files that have none yet, from their starts or their footers."""

    def fill(seen: FileColumns) -> None:
        try:
            with open_raw(source, seen.file, columns) as raw:
                raw.glance()
                seen.add(raw)
        except DamageError:
            if not source.skip_corrupt:
                raise

    with ThreadPoolExecutor(_GLANCING_THREADS) as pool:
        list(pool.map(fill, [seen for seen in files if seen.file.size and not seen.names]))


def _segments(files: Sequence[File], source: Source) -> list[_Segment]:
    segments = []
    for index, file in enumerate(files):
        parts = -(-file.size // _SEGMENT_BYTES) if source.format == "parquet" else min(file.size, 1)
        segments += [_Segment(index, part, parts) for part in range(parts)]
    return segments


def _spread(segments: list[_Segment]) -> Iterator[_Segment]:
    """The first, the last, and the others so that however many are taken, they lie all over."""
    ranks = np.arange(len(segments)) * GOLDEN % 1
    ranks[-1:] = 0
    return (segments[index] for index in np.argsort(ranks, kind="stable"))
