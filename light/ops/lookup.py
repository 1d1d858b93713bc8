"""Looks up and pools many columns of ids in one table."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, NamedTuple

import tensorflow as tf
from tensorflow.python.ops.resource_variable_ops import variable_accessed

from light.ops.bags import Bags, Entries, examples, kernel_arguments, starts, table_rows
from light.ops.forms import fused
from light.ops.library import kernels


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
    recorder, form = _recorder.get(), _fused if fused() else _stock
    if recorder is None or not table.trainable:
        columns = [bags._replace(dropout=0.0) for bags in columns]
        return form(table, columns, summed, tf.constant(0, tf.int64))
    with recorder.tape.stop_recording():
        output = form(table, columns, summed, recorder.seed)
    recorder.tape.watch(output)
    recorder.lookups.append(Lookup(table, columns, summed, output))
    return output


def _fused(table: tf.Variable, columns: Sequence[Bags], summed: bool, seed: tf.Tensor) -> tf.Tensor:
    variable_accessed(table)  # tells gradient tapes, as reading a variable would
    dim = table.shape[1]
    places = starts(columns, summed, dim)
    return kernels.light_lookup(
        **kernel_arguments(columns, seed),
        table=table.handle,
        dim=dim,
        starts=places,
        width=places[-1] + dim,
    )


@tf.RegisterGradient("LightLookup")
def _gradient(op: tf.Operation, upstream: tf.Tensor) -> list[tf.IndexedSlices | None]:
    count, (*inputs, seed, table) = op.get_attr("N"), op.inputs
    layout = {
        key: op.get_attr(key) for key in ("dim", "buckets", "offsets", "thresholds", "starts")
    }
    rows, values = kernels.light_merge_rows(
        inputs[:count], inputs[count:], seed, [upstream], sources=[0] * count, **layout
    )
    shape = tf.raw_ops.VariableShape(input=table, out_type=tf.int64)
    return [*[None] * (2 * count + 1), tf.IndexedSlices(values, rows, shape)]


def _stock(table: tf.Variable, columns: Sequence[Bags], summed: bool, seed: tf.Tensor) -> tf.Tensor:
    if all(bags.ids.shape.rank == 1 and not bags.threshold for bags in columns):
        return _stock_without_pooling(table, columns, summed)
    rows, places, shares = Entries.of(columns, summed, seed)
    vectors = 1 if summed else len(columns)  # for each example
    weighted = tf.gather(table, rows) * shares[:, None]  # [ids, dim]
    pooled = tf.math.unsorted_segment_sum(weighted, places, examples(columns) * vectors)
    return tf.reshape(pooled, [-1, vectors * table.shape[1]])


def _stock_without_pooling(table: tf.Variable, columns: Sequence[Bags], summed: bool) -> tf.Tensor:
    ids = tf.stack([bags.ids for bags in columns], axis=1)  # [examples, columns]
    buckets, offsets = zip(*((bags.buckets, bags.offset) for bags in columns), strict=True)
    rows = table_rows(tf.maximum(ids, 0), buckets, offsets)
    vectors = tf.gather(table, rows) * tf.cast(ids >= 0, table.dtype)[:, :, None]
    width = len(columns) * table.shape[1]
    return tf.reduce_sum(vectors, axis=1) if summed else tf.reshape(vectors, [-1, width])
