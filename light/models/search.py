"""How "sim" and "eta" pick, for each ad, a few behaviours out of the long history."""

import numpy as np
import tensorflow as tf

from light.models.behaviours import Behaviours
from light.ops import segments
from light.ops.forms import Form

_BITS = 32


def same_category(
    history: Behaviours,
    column: str,
    categories: tf.Tensor,
    requests: tf.Tensor,
    count: int,
    form: Form,
) -> Behaviours:
    """For each ad, the last `count` behaviours whose `column` is one of the ad's categories."""
    positions, _ = segments.padded_positions(history.splits, form)
    seen = segments.gather_padded(history.columns[column], positions, filler=-1)
    hits = equal_ids(tf.gather(seen, requests), categories, form)  # [rows, longest]
    latest = tf.cumsum(tf.cast(hits, tf.int32), axis=1, reverse=True) <= count
    return _take(history, requests, hits & latest, None)


def nearest_by_simhash(
    history: Behaviours,
    vectors: tf.Tensor,
    targets: tf.Tensor,
    requests: tf.Tensor,
    count: int,
    form: Form,
) -> Behaviours:
    """For each ad, the `count` behaviours whose SimHash differs least from its own.

    `vectors` has a row for each behaviour and `targets` one for each ad. Ties go to the latest.
    """
    positions, real = segments.padded_positions(history.splits, form)
    codes = tf.gather(segments.gather_padded(_simhash(vectors), positions), requests)
    differing = tf.bitwise.bitwise_xor(codes, _simhash(targets)[:, None])  # [rows, longest]
    agreeing = _BITS - tf.cast(tf.raw_ops.PopulationCount(x=differing), tf.int32)
    longest = tf.shape(positions)[1]
    merit = tf.where(tf.gather(real, requests), agreeing * longest + tf.range(longest), -1)
    best, places = tf.math.top_k(merit, tf.minimum(count, longest))
    return _take(history, requests, best >= 0, tf.cast(places, tf.int64))


def equal_ids(seen: tf.Tensor, ids: tf.Tensor | tf.RaggedTensor, form: Form) -> tf.Tensor:
    """Which of `seen`, [rows, n], are the row's id, or among its ids. Missing ids match nothing."""
    if ids.shape.rank == 1:
        return (seen == ids[:, None]) & (seen >= 0)
    if isinstance(ids, tf.RaggedTensor):
        positions, _ = segments.padded_positions(ids.row_splits, form)
        ids = segments.gather_padded(ids.values, positions, -1)
    return tf.reduce_any(seen[:, None] == ids[:, :, None], axis=1) & (seen >= 0)


def _simhash(vectors: tf.Tensor) -> tf.Tensor:
    # Saved models depend on these planes, and RandomState's stream is frozen across releases.
    planes = np.random.RandomState(0).normal(size=(vectors.shape[-1], _BITS)).astype(np.float32)
    above = tf.matmul(tf.stop_gradient(vectors), planes) > 0
    powers = (np.uint32(1) << np.arange(_BITS, dtype=np.uint32)).view(np.int32)
    return tf.reduce_sum(tf.cast(above, tf.int32) * powers, axis=1)


def _take(
    history: Behaviours, requests: tf.Tensor, chosen: tf.Tensor, places: tf.Tensor | None
) -> Behaviours:
    """A list for each row of `chosen`, whose columns are `places` in the history, or all places."""
    where = tf.where(chosen)
    within = where[:, 1] if places is None else tf.gather_nd(places, where)
    starts = tf.gather(tf.gather(history.splits, requests), where[:, 0])
    sizes = tf.reduce_sum(tf.cast(chosen, tf.int64), axis=1)
    return history.take(starts + within, segments.from_lengths(sizes))
