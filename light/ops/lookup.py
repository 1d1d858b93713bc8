"""Looks up and pools many columns of ids in one table."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, NamedTuple

import tensorflow as tf

from light.ops.bags import Bags


class Lookup(NamedTuple):
    """One call of `lookup`, as `record_lookups` notes it."""

    table: tf.Variable
    columns: Sequence[Bags]
    summed: bool
    output: tf.Tensor


class _Recorder(NamedTuple):
    tape: tf.GradientTape
    seed: tf.Tensor
    lookups: list[Lookup]


_recorder: ContextVar[_Recorder | None] = ContextVar("lookup_recorder", default=None)


@contextmanager
def record_lookups(tape: tf.GradientTape, seed: tf.Tensor) -> Iterator[list[Lookup]]:
    """Makes `tape` stop at each lookup's output, and lists those lookups for `TableGradient`.

    Id dropout happens only in here, under `seed`.
    """
    recorder = _Recorder(tape, seed, [])
    token = _recorder.set(recorder)
    try:
        yield recorder.lookups
    finally:
        _recorder.reset(token)


def lookup(
    table: tf.Variable, columns: Sequence[Bags], combine: Literal["concat", "sum"] = "concat"
) -> tf.Tensor:
    """The mean of each bag's rows; zero for an empty bag.

    Returns [examples, columns * dim] with "concat", and [examples, dim] with "sum".
    """
    summed = combine == "sum"
    recorder = _recorder.get()
    if recorder is None or not table.trainable:
        columns = [bags._replace(dropout=0.0) for bags in columns]
        return _stock(table, columns, summed, tf.constant(0, tf.int64))
    with recorder.tape.stop_recording():
        output = _stock(table, columns, summed, recorder.seed)
    recorder.tape.watch(output)
    recorder.lookups.append(Lookup(table, columns, summed, output))
    return output


def _stock(table: tf.Variable, columns: Sequence[Bags], summed: bool, seed: tf.Tensor) -> tf.Tensor:
    pooled = []
    for bags in columns:
        rows, examples, shares = bags.entries(seed)
        weighted = tf.gather(table, rows) * shares[:, None]  # [ids, dim]
        pooled.append(tf.math.unsorted_segment_sum(weighted, examples, bags.count()))
    return tf.add_n(pooled) if summed else tf.concat(pooled, axis=1)
