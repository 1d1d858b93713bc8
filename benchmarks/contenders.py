"""Light's side of the input benchmarks, and the loop that consumes every contender's batches."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

import light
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


def consumer(endless: tf.data.Dataset, batch_size: int, rows: int) -> Callable[[], int]:
    """Each call takes about `rows` more rows inside one tf.function, as a training loop does."""
    iterator, steps = iter(endless), max(rows // batch_size, 1)

    @tf.function
    def take() -> None:
        for _ in tf.range(steps):
            next(iterator)

    def run() -> int:
        take()
        return steps * batch_size

    return run


def check_same(ours: tf.data.Dataset, theirs: tf.data.Dataset) -> None:
    a, b = (tf.nest.flatten(next(iter(each)), expand_composites=True) for each in (ours, theirs))
    for x, y in zip(a, b, strict=True):
        np.testing.assert_array_equal(x, y)
