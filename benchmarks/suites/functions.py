"""Each public function on small and large inputs, beside what a user would call in its place."""

import glob
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pyarrow.dataset as pads
import tensorflow as tf

import light
from benchmarks.baselines import stock_input
from benchmarks.contenders import input_race, light_batches, race_datasets
from benchmarks.harness import Row, race
from benchmarks.workloads import ADS, BUCKETS, COARSE, CRUMBS, LABEL, TINY, WIDE, Workload

LOGS = [
    ("26 text ids with gaps, large files", ADS, ("gzip",)),
    ("1,000 features, a tenth present", WIDE, ("gzip", "parquet", "csv")),
    ("2,000 files of 20 rows", CRUMBS, ("gzip", "parquet")),
    ("one file of 20 rows", TINY, ("gzip", "parquet")),
]


def calls(work: str, contenders: dict[str, Callable[[], Any]], times: int = 1) -> Row:
    def repeat(call: Callable[[], Any]) -> int:
        for _ in range(times):
            call()
        return times

    return race(work, "ms", {name: partial(repeat, call) for name, call in contenders.items()})


def reading() -> Iterator[Row]:
    for name, log, kinds in LOGS:
        for kind in kinds:
            yield input_race(f"read: {name}, {kind}", log, log.files(kind), kind, log.rows)
    for log in TINY, COARSE, WIDE:
        yield first_batch(log)
    for work, spec in {
        "VarLenFeature": tf.io.VarLenFeature(tf.int64),
        "FixedLenSequenceFeature": tf.io.FixedLenSequenceFeature([], tf.int64, True),
    }.items():
        yield stock_specs(work, dict.fromkeys(COARSE.lists, spec))
    files = COARSE.files("plain")
    contenders = {
        "Light": light.data.records(files, cycle_length=1),
        "tf.data": tf.data.TFRecordDataset(files),
    }
    yield race_datasets("records: one by one", contenders, COARSE.rows)


def first_batch(log: Workload) -> Row:
    files = log.files()
    contenders = {
        "Light": lambda: next(iter(light_batches(log, files, 256))),
        "tuned tf.data": lambda: next(iter(stock_input.batches(log, files, "GZIP", 256))),
    }
    return calls(f"read: from the call to a first batch of {len(log.columns)} columns", contenders)


def stock_specs(work: str, specs: dict[str, Any]) -> Row:
    files = COARSE.files("plain")
    stock = tf.data.TFRecordDataset(files, buffer_size=1 << 20).batch(2048)
    contenders = {
        "Light": light.data.read(files, specs, 2048, cycle_length=1),
        "tuned tf.data": stock.map(partial(tf.io.parse_example, features=specs), tf.data.AUTOTUNE),
    }
    return race_datasets(f"read: {work}", contenders, COARSE.rows)


def looking() -> Iterator[Row]:
    pattern = str(Path(CRUMBS.files()[0]).with_name("part-*"))
    contenders = {
        "Light": light.data.list_files,
        "tf.io.gfile": tf.io.gfile.glob,
        "glob": glob.glob,
    }
    yield calls("list_files: 2,000", {n: partial(find, pattern) for n, find in contenders.items()})
    for log, kind in (TINY, "parquet"), (ADS, "parquet"), (ADS, "csv"), (WIDE, "csv"):
        files = log.files(kind)
        peer = partial(pads.dataset, files, format=kind)
        contenders = {
            "Light": partial(light.data.sample, files),
            "pyarrow": lambda peer=peer: peer().head(10_000),
        }
        yield calls(f"sample: {log.name}, {kind}", contenders)
    for log in ADS, WIDE:
        files = log.files()
        yield calls(f"sample: {log.name}, gzip", {"Light": partial(light.data.sample, files)})
        yield calls(
            f"estimate_rows: {log.name}", {"Light": partial(light.data.estimate_rows, files)}
        )
        data = light.job.Data(train=files, label=LABEL)
        infer = partial(light.job.infer, light.data.sample(files), data)
        yield calls(f"job.infer: {log.name}", {"Light": infer})


def computing() -> Iterator[Row]:
    for count, times in (8, 200), (1_000_000, 1):
        ids = tf.constant(np.random.default_rng(0).integers(2**63, size=count))
        pairs = {
            "as_string": (light.ops.as_string, tf.strings.as_string),
            "hash_bucket": (partial(light.ops.hash_bucket, buckets=BUCKETS), stock_input.hashed),
        }
        for name, (ours, stock) in pairs.items():
            np.testing.assert_array_equal(ours(ids), stock(ids))
            contenders = {"Light": partial(ours, ids), "stock": partial(stock, ids)}
            yield calls(f"{name}: {count:,} ids, eagerly", contenders, times)
    for batch in 32, 2048:
        ids = tf.constant(np.random.default_rng(0).integers(BUCKETS, size=(batch, 50)))
        stock = [keras.layers.Embedding(BUCKETS, 16), keras.layers.GlobalAveragePooling1D()]
        layers = {"Light": [light.models.Embedding(BUCKETS, 16, pool=True)], "Keras": stock}
        yield calls(
            f"Embedding in a Keras model: train_on_batch of {batch:,} lists",
            {name: keras_step(each, ids) for name, each in layers.items()},
            10,
        )


def keras_step(layers: list[keras.Layer], ids: tf.Tensor) -> Callable[[], Any]:
    model = keras.Sequential([*layers, keras.layers.Dense(1)])
    model.compile("adagrad", "mse")
    return partial(model.train_on_batch, ids, tf.ones([len(ids), 1]))


def run(quick: bool) -> Iterator[Row]:
    yield from reading()
    yield from looking()
    yield from computing()
