"""Files to hashed batches on one core, beside tuned tf.data."""

from collections.abc import Iterator
from dataclasses import replace

from benchmarks.baselines import arrow_input, stock_input
from benchmarks.contenders import check_same, drain, light_batches
from benchmarks.harness import Row, race
from benchmarks.workloads import COARSE, SEQUENCE, Workload

STRINGS = replace(COARSE, name="coarse-strings", strings=True)
SCRAMBLED = replace(COARSE, name="coarse-scrambled", scrambled=True)


def run(quick: bool) -> Iterator[Row]:
    passes = 1 if quick else 3

    def row(
        work: str, workload: Workload, kind: str, target: float, batch: int = 2048, shuffle: int = 0
    ) -> Row:
        return _race(work, workload, kind, target, batch, shuffle, passes)

    yield row("coarse, gzip", COARSE, "gzip", 5)
    yield row("sequence, gzip", SEQUENCE, "gzip", 5, batch=256)
    yield row("coarse, plain", COARSE, "plain", 5)
    yield row("sequence, plain", SEQUENCE, "plain", 5, batch=256)
    yield row("coarse, Parquet", COARSE, "parquet", 3)
    if quick:
        return
    yield row("sequence, Parquet", SEQUENCE, "parquet", 3, batch=256)
    yield row("coarse, gzip, string ids", STRINGS, "gzip", 4)
    yield row("coarse, gzip, features in any order", SCRAMBLED, "gzip", 4)
    yield row("coarse, gzip, shuffled", COARSE, "gzip", 4, shuffle=16384)
    yield row("coarse, gzip, batch 64", COARSE, "gzip", 4, batch=64)
    yield row("coarse, gzip, batch 16,384", COARSE, "gzip", 4, batch=16384)


def _race(
    work: str, workload: Workload, kind: str, target: float, batch: int, shuffle: int, passes: int
) -> Row:
    def stock(files: list[str], shuffle: int = 0) -> object:
        if kind == "parquet":
            return arrow_input.batches(workload, files, batch)
        return stock_input.batches(
            workload, files, "GZIP" if kind == "gzip" else "", batch, shuffle
        )

    files = workload.files(kind)
    check_same(light_batches(workload, files[:1], batch), stock(files[:1]))
    files, rows = files * passes, workload.rows * passes
    baseline = "pyarrow + stock ops" if kind == "parquet" else "tuned tf.data"
    contenders = {
        "Light": drain(light_batches(workload, files, batch, shuffle_buffer=shuffle), rows),
        baseline: drain(stock(files, shuffle), rows),
    }
    return race(work, "records", contenders, {baseline: target})
