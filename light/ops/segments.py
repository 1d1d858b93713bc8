"""Index arithmetic on row splits, in few ops, all of which also run on a GPU."""

import tensorflow as tf

from light.ops.compiled import rounded_up
from light.ops.forms import Form


def is_one(splits: tf.Tensor) -> bool:
    """Whether the trace is for exactly one segment, as in serving, where far fewer ops will do."""
    return splits.shape.as_list() == [2]


def lengths(splits: tf.Tensor) -> tf.Tensor:
    """The number of values in each segment."""
    return splits[1:] - splits[:-1]


def from_lengths(sizes: tf.Tensor) -> tf.Tensor:
    """The splits of segments of these sizes."""
    return from_ends(tf.cumsum(sizes))


def from_ends(ends: tf.Tensor) -> tf.Tensor:
    """The splits of segments that end here. A GPU can neither pad int64 nor sum it by segment."""
    return tf.concat([tf.zeros([1], ends.dtype), ends], 0)


def each_alone(count: tf.Tensor) -> tf.Tensor:
    """The splits that give each of `count` values a segment of its own."""
    return tf.range(tf.cast(count, tf.int64) + 1)


def owners(splits: tf.Tensor) -> tf.Tensor:
    """For each value, the index of its segment."""
    if is_one(splits):
        return tf.zeros(splits[1:], splits.dtype)
    ends = splits[1:]
    ending_here = tf.math.unsorted_segment_sum(tf.ones_like(ends, tf.int32), ends, splits[-1] + 1)
    return tf.cumsum(tf.cast(ending_here[:-1], splits.dtype))


def padded_positions(splits: tf.Tensor, form: Form) -> tuple[tf.Tensor, tf.Tensor]:
    """Each segment's value indices, [segments, longest], and which of them are real.

    Padding points one past the last value, where `gather_padded` keeps a filler.
    """
    longest = tf.maximum(tf.reduce_max(lengths(splits)), 1)
    positions = splits[:-1, None] + tf.range(rounded_up(longest) if form.compiled else longest)
    real = positions < splits[1:, None]
    return tf.where(real, positions, splits[-1]), real


def gather_padded(values: tf.Tensor, positions: tf.Tensor, filler: int = 0) -> tf.Tensor:
    """`values` at the positions that `padded_positions` gave."""
    one_more = tf.constant(filler, values.dtype, [1, *values.shape[1:]])
    return tf.gather(tf.concat([values, one_more], 0), positions)
