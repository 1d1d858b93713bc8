"""The synthetic logs that the benchmarks read. Files are written once and kept in a cache."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import tensorflow as tf
from pyarrow import csv

CACHE = Path.home() / ".cache" / "light" / "benchmarks"
BUCKETS = 100_003
LABEL = "clicked"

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
    parts: int = 8
    missing: float = 0.0  # the share of single ids and numbers that are absent
    varied: bool = False  # the columns have from 3 to ten million ids

    @property
    def rows(self) -> int:
        return self.parts * self.rows_per_file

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
        for name, kinds in zip(self.ids, np.geomspace(3, 1e7, len(self.ids)), strict=True):
            columns[name] = self._ids(rng, rows, kinds if self.varied else 1e7)
        for name in self.numbers:
            columns[name] = pa.array(rng.lognormal(size=rows).astype(np.float32))
        for name in self.ids + self.numbers if self.missing else ():
            columns[name] = pc.if_else(rng.random(rows) < self.missing, None, columns[name])
        for name in self.lists:
            offsets = np.cumsum([0, *rng.integers(self.shortest, self.longest + 1, rows)])
            columns[name] = pa.ListArray.from_arrays(offsets, self._ids(rng, offsets[-1]))
        return pa.table(columns)

    def files(self, kind: str = "gzip") -> list[str]:
        """Paths of the log as "gzip" or "plain" TFRecord, or as "parquet" or "csv"."""
        folder = CACHE / f"{self.name}-{kind}"
        folder.mkdir(parents=True, exist_ok=True)
        paths = [folder / f"part-{index}" for index in range(self.parts)]
        for seed, path in enumerate(paths):
            if not path.exists():
                partial = path.with_name(f"_{path.name}")
                self._write(self.table(seed), str(partial), kind)
                partial.rename(path)
        return [str(path) for path in paths]

    def _ids(self, rng: np.random.Generator, count: int, kinds: float = 1e7) -> pa.Array:
        """Ids of up to ten digits, whose frequency falls as 1 / rank."""
        ranks = np.exp(rng.random(count) * np.log(kinds)).astype(np.int64)
        ids = ranks * 2_654_435_761 % 10**10
        return pa.array([f"id:{id:x}" for id in ids.tolist()] if self.strings else ids)

    def _write(self, table: pa.Table, path: str, kind: str) -> None:
        if kind == "parquet":
            return pq.write_table(table, path)
        if kind == "csv":
            return csv.write_csv(table, path, csv.WriteOptions(quoting_style="none"))
        with tf.io.TFRecordWriter(path, "GZIP" if kind == "gzip" else "") as writer:
            for record in self._examples(table):
                writer.write(record)

    def _examples(self, table: pa.Table) -> Iterator[bytes]:
        shuffle = random.Random(0).shuffle
        for row in table.to_pylist():
            entries = [self._entry(name, value) for name, value in row.items() if value is not None]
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


class Criteo(Workload):
    """Whole counts and ids of eight hex digits, with clicks that depend on some of each."""

    def table(self, seed: int) -> pa.Table:
        rng, rows = np.random.default_rng(seed), self.rows_per_file
        columns, logits = {}, np.full(rows, -1.3)
        for name in self.numbers:
            counts = rng.lognormal(1, 1.5, rows).astype(np.int64)
            columns[name] = pa.array(counts, mask=rng.random(rows) < self.missing)
            logits += 0.1 * (np.log1p(counts) - 1.3)
        for name, kinds in zip(self.ids, np.geomspace(3, 1e7, len(self.ids)), strict=True):
            ids = np.exp(rng.random(rows) * np.log(kinds)).astype(np.int64) * 2_654_435_761 % 2**32
            columns[name] = pa.array(
                np.frombuffer(ids.astype(">u4").tobytes().hex().encode(), "S8"), pa.string()
            )
            logits += 0.25 * np.sin(ids * kinds)
        clicks = rng.random(rows) < 1 / (1 + np.exp(-logits))
        return pa.table({"label": clicks.astype(np.int64), **columns})


def _names(stem: str, count: int) -> tuple[str, ...]:
    return tuple(f"{stem}_{index}" for index in range(count))


COARSE = Workload(
    "coarse", _names("sparse", 40), _names("dense", 13), _names("list", 4), 0, 30, 8192
)
SEQUENCE = Workload("sequence", (), (), _names("history", 2), 1024, 1024, 1024)

# Shapes that the reader was not designed around.
ADS = Workload(
    "ads", _names("category", 26), _names("count", 13), (), 0, 0, 200_000,
    strings=True, parts=2, missing=0.1, varied=True,
)  # fmt: skip
CRITEO = Criteo(
    "criteo", _names("category", 26), _names("count", 13), (), 0, 0, 250_000, parts=12, missing=0.1
)  # fmt: skip
VARIED = Workload(
    "varied", _names("category", 26), _names("count", 13), (), 0, 0, 131_072, varied=True
)  # fmt: skip
WIDE = Workload(
    "wide", _names("user_profile_crossed_with_campaign", 1000), (), (), 0, 0, 2048,
    parts=4, missing=0.9, varied=True,
)  # fmt: skip
CRUMBS = Workload("crumbs", _names("id", 4), _names("number", 2), ("seen",), 0, 8, 20, parts=2000)
TINY = replace(CRUMBS, name="tiny", parts=1)
