"""Files to hashed batches on one core, beside tuned tf.data."""

from collections.abc import Iterator
from dataclasses import replace

from benchmarks.contenders import input_race
from benchmarks.harness import Row
from benchmarks.workloads import ADS, COARSE, SEQUENCE

STRINGS = replace(COARSE, name="coarse-strings", strings=True)
SCRAMBLED = replace(COARSE, name="coarse-scrambled", scrambled=True)

WORK = [
    ("coarse, gzip", COARSE, "gzip", {"target": 5}),
    ("sequence, gzip", SEQUENCE, "gzip", {"target": 5, "batch": 256}),
    ("coarse, plain", COARSE, "plain", {"target": 5}),
    ("coarse, Parquet", COARSE, "parquet", {"target": 3}),
    ("sequence, plain", SEQUENCE, "plain", {"target": 5, "batch": 256}),
    ("sequence, Parquet", SEQUENCE, "parquet", {"target": 3, "batch": 256}),
    ("coarse, Parquet, string ids", STRINGS, "parquet", {"target": 3}),
    ("26 text ids, Parquet", ADS, "parquet", {"target": 3}),
    ("26 text ids, CSV", ADS, "csv", {"target": 3}),
    ("coarse, gzip, string ids", STRINGS, "gzip", {"target": 4}),
    ("coarse, gzip, features in any order", SCRAMBLED, "gzip", {"target": 4}),
    ("coarse, gzip, shuffled", COARSE, "gzip", {"target": 4, "shuffle": 16384}),
    ("coarse, gzip, batch 64", COARSE, "gzip", {"target": 4, "batch": 64}),
    ("coarse, gzip, batch 16,384", COARSE, "gzip", {"target": 4, "batch": 16384}),
]


def run(quick: bool) -> Iterator[Row]:
    passes = 1 if quick else 3
    for work, workload, kind, options in WORK[:4] if quick else WORK:
        files = workload.files(kind) * passes
        yield input_race(work, workload, files, kind, workload.rows * passes, **options)
