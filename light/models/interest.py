"""What an ad has in common with a list of behaviours or organic results."""

from collections.abc import Sequence

import tensorflow as tf

from light.models.behaviours import Behaviours
from light.models.search import equal_ids
from light.ops import segments
from light.ops.forms import Form


def affinity(attended: tf.Tensor, target: tf.Tensor) -> list[tf.Tensor]:
    """What a row attended to, [rows, heads, dim], flat, and its product with the row's target."""
    _, heads, dim = attended.shape
    flat = tf.reshape(attended, [-1, heads * dim])
    return [flat, flat * tf.concat([target] * heads, axis=1)]


def matches(
    behaviours: Behaviours,
    pairs: Sequence[tuple[tf.Tensor, tf.Tensor]],
    requests: tf.Tensor,
    form: Form,
) -> tf.Tensor:
    """How often, and how near the front, the ad's own ids occur in its request's list.

    Each pair is a column of `behaviours` and the ad column with the same kind of id. This needs no
    embedding, so it holds for ids that training has hardly met. Returns [rows, 2 * pairs].
    """
    nearness = 1 / tf.cast(behaviours.distances + 1, tf.float32)
    if segments.is_one(behaviours.splits):
        weights = tf.stack([tf.ones_like(nearness), nearness], axis=1)
        found = [tf.cast(equal_ids(column[None], ids, form), tf.float32) for column, ids in pairs]
        return tf.math.log1p(tf.concat([tf.matmul(hits, weights) for hits in found], axis=1))
    positions, _ = segments.padded_positions(behaviours.splits, form)
    nearness = tf.gather(segments.gather_padded(nearness, positions), requests)  # [rows, longest]
    measures = []
    for column, ids in pairs:
        seen = tf.gather(segments.gather_padded(column, positions, filler=-1), requests)
        hits = tf.cast(equal_ids(seen, ids, form), tf.float32)
        measures += [tf.reduce_sum(hits, axis=1), tf.reduce_sum(hits * nearness, axis=1)]
    return tf.math.log1p(tf.stack(measures, axis=1))
