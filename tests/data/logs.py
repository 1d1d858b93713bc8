"""Writes small logs and compares batches."""

import csv
import gzip
import json
import struct
import subprocess
import sys
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.orc
import pyarrow.parquet as pq
import tensorflow as tf

import light

FORMATS = ["parquet", "csv", "tfrecord", "orc", "arrow", "jsonl"]
INDEX = {"i": tf.io.FixedLenFeature([], tf.int64)}


def feature(value):
    """None gives a feature with no kind."""
    if isinstance(value, tf.train.Feature):
        return value
    if value is None:
        return tf.train.Feature()
    values = value if isinstance(value, list) else [value]
    if values and isinstance(values[0], str | bytes):
        values = [v.encode() if isinstance(v, str) else v for v in values]
        return tf.train.Feature(bytes_list={"value": values})
    if values and isinstance(values[0], float):
        return tf.train.Feature(float_list={"value": values})
    return tf.train.Feature(int64_list={"value": list(map(int, values))})


def example(row):
    features = {name: feature(value) for name, value in row.items()}
    return tf.train.Example(features={"feature": features}).SerializeToString(deterministic=True)


def sequence_example(context, steps):
    lists = {name: {"feature": list(map(feature, values))} for name, values in steps.items()}
    features = {name: feature(value) for name, value in context.items()}
    return tf.train.SequenceExample(
        context={"feature": features}, feature_lists={"feature_list": lists}
    ).SerializeToString(deterministic=True)


def write_records(path, records, compression=""):
    with tf.io.TFRecordWriter(str(path)) as writer:
        for record in records:
            writer.write(record)
    if compression:
        compress = gzip.compress if compression == "gzip" else zlib.compress
        path.write_bytes(compress(path.read_bytes()))
    return path


def write_rows(path, rows, kind="plain"):
    """`kind` is plain, gzip, zlib, parquet or csv."""
    if kind == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=97)
    elif kind == "csv":
        lines = [rows[0].keys(), *(row.values() for row in rows)]
        cells = (("" if cell is None else str(cell) for cell in line) for line in lines)
        path.write_text("".join(",".join(line) + "\n" for line in cells))
    else:
        write_records(path, map(example, rows), "" if kind == "plain" else kind)
    return path


def write_table(path, columns, format):
    """`format` is one of FORMATS, "tsv" or "arrow stream"."""
    path.parent.mkdir(parents=True, exist_ok=True)
    table = pa.table(
        {n: c if isinstance(c, pa.Array | np.ndarray) else list(c) for n, c in columns.items()}
    )
    if format == "tfrecord":
        rows = table.to_pylist()
        write_records(path, (example({k: v for k, v in r.items() if v is not None}) for r in rows))
    elif format in ("csv", "tsv"):
        with path.open("w", newline="") as file:
            writer = csv.writer(file, delimiter="," if format == "csv" else "\t")
            writer.writerows([table.column_names, *(row.values() for row in table.to_pylist())])
    elif format == "jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist()))
    elif format == "arrow stream":
        with pa.ipc.new_stream(path, table.schema) as writer:
            writer.write_table(table, 400)
    elif format == "arrow":
        pa.feather.write_feather(table, path, chunksize=400)
    else:
        {"parquet": pq.write_table, "orc": pa.orc.write_table}[format](table, path)
    return path


def frame_starts(plain):
    """The offset of each record of an uncompressed TFRecord file, then the file's size."""
    starts = [0]
    while starts[-1] < len(plain):
        starts.append(starts[-1] + 16 + struct.unpack_from("<Q", plain, starts[-1])[0])
    return starts


def stock_buckets(ids, buckets):
    ids = tf.constant(ids, None if isinstance(ids[0], str | bytes) else tf.int64)
    text = ids if ids.dtype == tf.string else tf.strings.as_string(ids)
    return tf.strings.to_hash_bucket_fast(text, buckets).numpy().tolist()


def indices(files, batch_size=64, **options):
    batches = light.data.read(files, INDEX, batch_size, **options)
    return [i for batch in batches for i in batch["i"].numpy().tolist()]


def column(files, name, spec, **options):
    """One feature of a small log, as nested lists."""
    [batch] = light.data.read(files, {name: spec}, 100_000, cycle_length=1, **options)
    values = batch[name]
    return values.to_list() if isinstance(values, tf.RaggedTensor) else values.numpy().tolist()


def run_script(path, script, *arguments):
    """Runs Python code from a file, where spawned children find it. Returns its output."""
    path.write_text(script)
    command = [sys.executable, path, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return done.stdout


def assert_same(ours, theirs):
    tf.nest.assert_same_structure(ours, theirs)
    for a, b in zip(tf.nest.flatten(ours), tf.nest.flatten(theirs), strict=True):
        assert type(a) is type(b)
        for x, y in zip(tf.nest.flatten(a, True), tf.nest.flatten(b, True), strict=True):
            np.testing.assert_array_equal(x.numpy(), y.numpy(), strict=True)
