"""`light.data.arrays` in a Python loop, beside `read` in a tf.function, on one core."""

from collections.abc import Iterator

import numpy as np
import tensorflow as tf

import light
from benchmarks.contenders import drain, light_batches, light_specs
from benchmarks.harness import Row, race
from benchmarks.workloads import ADS, COARSE, SEQUENCE, Workload

WORK = [
    (COARSE, "gzip", 2048),
    (COARSE, "gzip", 64),
    (SEQUENCE, "parquet", 256),
    (ADS, "parquet", 2048),
    (ADS, "parquet", 256),
    (ADS, "csv", 8192),
]


def beside_read(log: Workload, kind: str, batch_size: int) -> Row:
    files = log.files(kind)
    arrays = light.data.arrays(files, light_specs(log), batch_size)
    dataset = light_batches(log, files, batch_size)
    firsts = (tf.nest.flatten(next(iter(each)), True) for each in (arrays, dataset))
    for ours, theirs in zip(*firsts, strict=True):
        np.testing.assert_array_equal(ours, theirs)

    def loop() -> int:
        assert sum(1 for _ in arrays) > 0
        return log.rows

    contenders = {"arrays": loop, "read": drain(dataset, log.rows)}
    work = f"{log.name}, {kind}, batch {batch_size:,}"
    return race(work, "records", contenders, {"read": 0.95}, rounds=5)


def run(quick: bool) -> Iterator[Row]:
    return (beside_read(*work) for work in (WORK[:1] if quick else WORK))
