"""The input benchmark on a user's files: every integer and string is hashed, as an id would be."""

from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import tensorflow as tf

import light
from benchmarks.contenders import drain, input_race, light_batches
from benchmarks.harness import Row, pin
from benchmarks.workloads import Column
from light._native import core
from light.data.formats.arrow_types import is_list
from light.data.formats.detection import detect
from light.errors import InputError
from light.job.inference.traits import is_text

_MOST_BYTES = 200 << 20  # whole files, until there are so many


class OwnLog(NamedTuple):
    columns: dict[str, Column]


def run(patterns: list[str]) -> list[Row]:
    pin(1)
    files, size = [], 0
    for file in light.data.list_files(patterns):
        if file.size and size < _MOST_BYTES:
            files.append(file)
            size += file.size
    paths, kind = [file.url for file in files], detect(files, [], timeout=60)
    if kind not in ("tfrecord", "parquet") or not all(path.startswith("/") for path in paths):
        raise InputError("--data takes local TFRecord or Parquet files, which stock can read too.")
    schema = light.data.sample(paths).schema
    log = OwnLog({field.name: c for field in schema if (c := _column(field.type))})
    counted = light.data.counters()
    drain(light_batches(log, paths, 2048), 0)()
    rows = (light.data.counters() - counted).rows
    work = f"{len(paths)} files, {rows:,} rows, {len(log.columns)} columns"
    return [
        input_race(work, log, paths, _compression(paths[0]) if kind == "tfrecord" else kind, rows)
    ]


def _column(kind: pa.DataType) -> Column | None:
    listed = is_list(kind)
    value = kind.value_type if listed else kind
    if is_list(value):
        return None
    if is_text(value) or pa.types.is_integer(value):
        return Column(tf.string if is_text(value) else tf.int64, True, listed)
    return Column(tf.float32, False, listed) if pa.types.is_floating(value) else None


def _compression(path: str) -> str:
    with Path(path).open("rb") as file:
        head = file.read(12)
    return "plain" if core.starts_with_record(head) else "gzip" if head[0] == 0x1F else "zlib"
