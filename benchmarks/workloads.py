"""The synthetic logs that the benchmarks read. Files are written once and kept in a cache."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf

CACHE = Path.home() / ".cache" / "light" / "benchmarks"
BUCKETS = 100_003
LABEL = "clicked"
FILES = 8


MISSING = {tf.int64: -(2**63), tf.string: "", tf.float32: np.nan}


class Column(NamedTuple):
    dtype: tf.DType
    hashed: bool
    listed: bool = False


class Log(Protocol):
    @property
    def columns(self) -> dict[str, Column]: ...


@dataclass(frozen=True)
class Workload:
    """A label, plus columns of ids, numbers and id lists."""

    name: str
    ids: tuple[str, ...]
    numbers: tuple[str, ...]
    lists: tuple[str, ...]
    shortest: int
    longest: int
    rows_per_file: int
    strings: bool = False  # ids are text like "id:4f9a01c2e", not int64
    scrambled: bool = False  # each record has its own order of features

    @property
    def rows(self) -> int:
        return FILES * self.rows_per_file

    @property
    def columns(self) -> dict[str, Column]:
        id_type = tf.string if self.strings else tf.int64
        columns = {LABEL: Column(tf.int64, hashed=False)}
        columns |= dict.fromkeys(self.ids, Column(id_type, hashed=True))
        columns |= dict.fromkeys(self.numbers, Column(tf.float32, hashed=False))
        return columns | dict.fromkeys(self.lists, Column(id_type, hashed=True, listed=True))

    def table(self, seed: int) -> pa.Table:
        rng, rows = np.random.default_rng(seed), self.rows_per_file
        columns = {LABEL: pa.array((rng.random(rows) < 0.2).astype(np.int64))}
        for name in self.ids:
            columns[name] = self._ids(rng, rows)
        for name in self.numbers:
            columns[name] = pa.array(rng.lognormal(size=rows).astype(np.float32))
        for name in self.lists:
            offsets = np.cumsum([0, *rng.integers(self.shortest, self.longest + 1, rows)])
            columns[name] = pa.ListArray.from_arrays(offsets, self._ids(rng, offsets[-1]))
        return pa.table(columns)

    def files(self, kind: str = "gzip") -> list[str]:
        """Paths of the log as "gzip" or "plain" TFRecord, or as "parquet"."""
        folder = CACHE / f"{self.name}-{kind}"
        folder.mkdir(parents=True, exist_ok=True)
        paths = [folder / f"part-{index}" for index in range(FILES)]
        for seed, path in enumerate(paths):
            if not path.exists():
                partial = path.with_name(f"_{path.name}")
                self._write(self.table(seed), str(partial), kind)
                partial.rename(path)
        return [str(path) for path in paths]

    def _ids(self, rng: np.random.Generator, count: int) -> pa.Array:
        """Ten million possible ids of up to ten digits, whose frequency falls as 1 / rank."""
        ranks = np.exp(rng.random(count) * np.log(1e7)).astype(np.int64)
        ids = ranks * 2_654_435_761 % 10**10
        return pa.array([f"id:{id:x}" for id in ids.tolist()] if self.strings else ids)

    def _write(self, table: pa.Table, path: str, kind: str) -> None:
        if kind == "parquet":
            pq.write_table(table, path)
            return
        with tf.io.TFRecordWriter(path, "GZIP" if kind == "gzip" else "") as writer:
            for record in self._examples(table):
                writer.write(record)

    def _examples(self, table: pa.Table) -> Iterator[bytes]:
        shuffle = random.Random(0).shuffle
        for row in table.to_pylist():
            entries = [self._entry(name, value) for name, value in row.items()]
            if self.scrambled:
                shuffle(entries)
            # Protobuf writes a map in an order of its own, so the entries are joined here and then
            # wrapped as field 1, which is where an Example keeps its features.
            yield tf.train.BytesList(value=[b"".join(entries)]).SerializeToString()

    def _entry(self, name: str, value: object) -> bytes:
        features = tf.train.Features()
        feature, values = features.feature[name], value if isinstance(value, list) else [value]
        if name in self.numbers:
            feature.float_list.value.extend(values)
        elif self.strings and name != LABEL:
            feature.bytes_list.value.extend(text.encode() for text in values)
        else:
            feature.int64_list.value.extend(values)
        return features.SerializeToString()


def _names(stem: str, count: int) -> tuple[str, ...]:
    return tuple(f"{stem}_{index}" for index in range(count))


COARSE = Workload(
    "coarse", _names("sparse", 40), _names("dense", 13), _names("list", 4), 0, 30, 8192
)
SEQUENCE = Workload("sequence", (), (), _names("history", 2), 1024, 1024, 1024)
