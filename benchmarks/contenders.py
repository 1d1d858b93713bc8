"""Light's side of the input benchmarks, and the loop that consumes every contender's batches."""

from typing import Any

import numpy as np
import tensorflow as tf

import light
from benchmarks.baselines import arrow_input, stock_input
from benchmarks.harness import Row, Run, race
from benchmarks.workloads import BUCKETS, Log


def light_specs(log: Log) -> dict[str, object]:
    """For the same batches as `baselines.stock_input.batches`."""
    return {
        name: light.data.Hashed(BUCKETS, ragged=column.listed)
        if column.hashed
        else stock_input.spec(column)
        for name, column in log.columns.items()
    }


def light_batches(log: Log, files: Any, batch_size: int, **options: Any) -> tf.data.Dataset:
    return light.data.read(files, light_specs(log), batch_size, **options)


def drain(dataset: tf.data.Dataset, rows: int) -> Run:
    """Each run makes one whole pass, start-up included, in a tf.function like a training loop's."""

    @tf.function
    def count_batches() -> tf.Tensor:
        return dataset.reduce(0, lambda count, _: count + 1)

    def run() -> int:
        assert count_batches() > 0
        return rows

    return run


def check_same(log: Log, ours: tf.data.Dataset, theirs: tf.data.Dataset) -> None:
    """Compares the first batches. A missing id is -1 in ours, and has a bucket in theirs."""
    our_batch, their_batch = next(iter(ours)), next(iter(theirs))
    for name, column in log.columns.items():
        parts = (tf.nest.flatten(batch[name], True) for batch in (our_batch, their_batch))
        for x, y in zip(*parts, strict=True):
            np.testing.assert_array_equal(np.where(x == -1, y, x) if column.hashed else x, y)


def check_equal(*datasets: tf.data.Dataset) -> None:
    """Compares the first elements, which must be of one structure."""
    first, *others = (tf.nest.flatten(next(iter(each)), True) for each in datasets)
    for tensors in others:
        for x, y in zip(tensors, first, strict=True):
            np.testing.assert_array_equal(x, y)


def race_datasets(
    work: str,
    datasets: dict[str, tf.data.Dataset],
    rows: int,
    targets: dict[str, float] | None = None,
) -> Row:
    """For datasets that give the same elements in the same order."""
    check_equal(*datasets.values())
    return race(
        work, "records", {name: drain(each, rows) for name, each in datasets.items()}, targets
    )


def input_race(
    work: str,
    log: Log,
    files: list[str],
    kind: str,
    rows: int,
    target: float | None = None,
    batch: int = 2048,
    shuffle: int = 0,
) -> Row:
    """Light beside the tuned pipeline for files of this kind: plain, gzip, zlib, parquet, csv."""

    def stock(files: list[str], shuffle: int = 0) -> tf.data.Dataset:
        if kind == "parquet":
            return arrow_input.batches(log, files, batch)
        if kind == "csv":
            return stock_input.csv_batches(log, files, batch)
        return stock_input.batches(log, files, kind.upper().removeprefix("PLAIN"), batch, shuffle)

    check_same(log, light_batches(log, files[:1], batch), stock(files[:1]))
    baseline = "pyarrow + stock ops" if kind == "parquet" else "tuned tf.data"
    contenders = {
        "Light": drain(light_batches(log, files, batch, shuffle_buffer=shuffle), rows),
        baseline: drain(stock(files, shuffle), rows),
    }
    return race(work, "records", contenders, {baseline: target} if target else None)
