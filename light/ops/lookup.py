"""Looks up and pools many columns of ids at once: in a large table, or in a block of its rows."""

from collections.abc import Sequence
from typing import Literal

import tensorflow as tf
from tensorflow.python.ops.resource_variable_ops import variable_accessed

from light.ops.bags import (
    Bags,
    Entries,
    Ids,
    examples,
    id_arguments,
    part_arguments,
    starts,
    table_rows,
)
from light.ops.forms import Form
from light.ops.library import kernels

Combine = Literal["concat", "sum"]
"""A lookup gives [examples, columns * dim] with "concat", and [examples, dim] with "sum"."""


def lookup(
    table: tf.Variable,
    columns: Sequence[Bags],
    combine: Combine,
    form: Form,
    seed: tf.Tensor | None = None,
) -> tf.Tensor:
    """The mean of each bag's rows; zero for an empty bag. Id dropout needs a `seed`."""
    summed, dim = combine == "sum", table.shape[1]
    if seed is None:
        columns, seed = [bags._replace(dropout=0.0) for bags in columns], tf.constant(0, tf.int64)
    if form.fused:
        variable_accessed(table)  # tells gradient tapes, as reading a variable would
        at = starts(len(columns), summed, dim)
        arguments = part_arguments(columns, seed)
        return kernels.light_lookup(
            **arguments, table=table.handle, dim=dim, starts=at, width=at[-1] + dim
        )
    if any(bags.ids.shape.rank > 1 or bags.threshold for bags in columns):
        return _pooled(table, columns, summed, seed)
    ids = tf.stack([bags.ids for bags in columns], axis=1)  # [examples, columns]
    buckets, offsets = zip(*((bags.buckets, bags.offset) for bags in columns), strict=True)
    rows = table_rows(tf.maximum(ids, 0), buckets, offsets)
    return _combined(tf.gather(table, rows) * tf.cast(ids >= 0, table.dtype)[:, :, None], summed)


def block_lookup(
    block: tf.Tensor, columns: Sequence[Ids], tables: Sequence[int], combine: Combine, form: Form
) -> tf.Tensor:
    """The same in a block, [rows, dim], whose first row is zero. Its gradient is dense.

    Columns with different numbers in `tables` have no row in common.
    """
    summed, dim = combine == "sum", block.shape[1]
    if form.fused:
        at = starts(len(columns), summed, dim)
        return kernels.light_block_lookup(
            **id_arguments(columns),
            block=block,
            tables=tables,
            dim=dim,
            starts=at,
            width=at[-1] + dim,
        )
    if any(ids.shape.rank > 1 for ids in columns):
        return _pooled(block, [Bags(ids, tf.int64.max) for ids in columns], summed, None)
    return _combined(tf.gather(block, tf.maximum(tf.stack(columns, axis=1), 0)), summed)


@tf.RegisterGradient("LightLookup")
def _gradient(op: tf.Operation, upstream: tf.Tensor) -> list[tf.IndexedSlices | None]:
    count, (*inputs, seed, table) = op.get_attr("N"), op.inputs
    layout = {
        key: op.get_attr(key) for key in ("dim", "buckets", "offsets", "thresholds", "starts")
    }
    values, rows = kernels.light_merge_rows(
        inputs[:count], inputs[count:], seed, [upstream], sources=[0] * count, **layout
    )
    shape = tf.raw_ops.VariableShape(input=table, out_type=tf.int64)
    return [*[None] * (2 * count + 1), tf.IndexedSlices(values, rows, shape)]


@tf.RegisterGradient("LightBlockLookup")
def _block_gradient(op: tf.Operation, upstream: tf.Tensor) -> list[tf.Tensor | None]:
    count, (*inputs, block) = op.get_attr("N"), op.inputs
    layout = {key: op.get_attr(key) for key in ("dim", "tables", "starts")}
    sums = kernels.light_block_gradient(inputs[:count], inputs[count:], block, upstream, **layout)
    return [*[None] * (2 * count), sums]


def _pooled(
    table: tf.Variable | tf.Tensor, columns: Sequence[Bags], summed: bool, seed: tf.Tensor | None
) -> tf.Tensor:
    rows, places, shares = Entries.of(columns, summed, seed)
    vectors = 1 if summed else len(columns)  # for each example
    weighted = tf.gather(table, rows) * shares[:, None]  # [ids, dim]
    pooled = tf.math.unsorted_segment_sum(weighted, places, examples(columns) * vectors)
    return tf.reshape(pooled, [-1, vectors * table.shape[1]])


def _combined(vectors: tf.Tensor, summed: bool) -> tf.Tensor:
    """From [examples, columns, dim]."""
    _, columns, dim = vectors.shape
    return tf.reduce_sum(vectors, axis=1) if summed else tf.reshape(vectors, [-1, columns * dim])
