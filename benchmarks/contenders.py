"""Light's side of the input benchmarks, and the loop that consumes every contender's batches."""

from typing import Any

import numpy as np
import tensorflow as tf

import light
from benchmarks.harness import Run
from benchmarks.workloads import BUCKETS, LABEL, Workload


def light_batches(
    workload: Workload, files: list[str], batch_size: int, **options: Any
) -> tf.data.Dataset:
    """The same batches as `baselines.stock_input.batches`."""
    specs: dict[str, object] = {LABEL: tf.io.FixedLenFeature([], tf.int64)}
    specs |= {name: light.data.Hashed(BUCKETS) for name in workload.ids}
    specs |= {name: tf.io.FixedLenFeature([], tf.float32) for name in workload.numbers}
    specs |= {name: light.data.Hashed(BUCKETS, ragged=True) for name in workload.lists}
    return light.data.read(files, specs, batch_size, **options)


def drain(dataset: tf.data.Dataset, rows: int) -> Run:
    """Each run makes one whole pass, start-up included, in a tf.function like a training loop's."""

    @tf.function
    def count_batches() -> tf.Tensor:
        return dataset.reduce(0, lambda count, _: count + 1)

    def run() -> int:
        assert count_batches() > 0
        return rows

    return run


def check_same(ours: tf.data.Dataset, theirs: tf.data.Dataset) -> None:
    a, b = (tf.nest.flatten(next(iter(each)), expand_composites=True) for each in (ours, theirs))
    for x, y in zip(a, b, strict=True):
        np.testing.assert_array_equal(x, y)
