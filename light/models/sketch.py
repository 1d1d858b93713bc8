"""A count-min sketch of the long history's categories, carried as the last vectors of `state`.

Learnt vectors need many clicks before they tell how often a user chose an ad's category. Counters
tell it from the first step.
"""

import math

import tensorflow as tf

from light.models.architecture import Architecture, Feature
from light.models.behaviours import Behaviours
from light.models.inputs import Inputs
from light.ops import segments

SIZES = (127, 128)  # of two rows of counters; coprime, so ids rarely collide in both
_MISSING = sum(SIZES)  # the counter of missing ids, which nothing reads


def append(inputs: Inputs, vectors: tf.Tensor, history: Behaviours) -> tf.Tensor:
    """From the learnt vectors, [requests, slots, dim], the whole of `state`."""
    architecture = inputs.architecture
    if not (pair := _counted(architecture)):
        return vectors
    size, requests = (
        _vectors(architecture) * architecture.dim,
        tf.size(history.splits, tf.int64) - 1,
    )
    keys = inputs.keys_of(pair[0].name, history.columns[pair[0].name])
    places = _counters(keys) + segments.owners(history.splits) * size
    ones = tf.ones_like(places, vectors.dtype)
    counts = tf.math.unsorted_segment_sum(ones, places, requests * size)
    return tf.concat(
        [vectors, tf.reshape(counts, [-1, _vectors(architecture), architecture.dim])], axis=1
    )


def memory(
    architecture: Architecture, state: tf.Tensor, splits: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """`state` without the sketch, as the memory and the two splits that `TargetAttention` takes."""
    state = state[:, : -_vectors(architecture)] if _counted(architecture) else state
    _, slots, dim = state.shape
    return tf.reshape(state, [-1, dim]), splits, segments.each_alone(tf.shape(state)[0]) * slots


def read(inputs: Inputs, state: tf.Tensor, requests: tf.Tensor) -> list[tf.Tensor]:
    """How often each ad's category occurs, out of how many, as no or one [rows, 3] tensor."""
    architecture = inputs.architecture
    if not (pair := _counted(architecture)):
        return []
    size, ids = (
        _vectors(architecture) * architecture.dim,
        inputs.keys_of(pair[1].name, inputs[pair[1].name]),
    )
    counts = tf.reshape(tf.stop_gradient(state)[:, -_vectors(architecture) :], [-1, size])
    both = tf.gather(tf.reshape(counts, [-1]), _counters(ids) + requests * size)
    count = tf.where(ids >= 0, tf.reduce_min(both, axis=0), 0)
    total = tf.gather(tf.reduce_sum(counts[:, : SIZES[0]], axis=1), requests)
    share = count / (total + 10)  # a short history says little
    return [tf.stack([tf.math.log1p(count), 10 * share, tf.math.log1p(total) / 4], axis=1)]


def _counted(architecture: Architecture) -> tuple[Feature, Feature] | None:
    """The history and ad column of the category; if none is named, of the fewest buckets."""
    buckets = {name: owner.buckets or math.inf for name, owner in architecture.owners().items()}
    return min(
        (pair for pair in architecture.shared_with_ad("history") if pair[1].kind == "id"),
        key=lambda pair: (pair[1].name != architecture.category, buckets[pair[1].name]),
        default=None,
    )


def _vectors(architecture: Architecture) -> int:
    return _MISSING // architecture.dim + 1


def _counters(ids: tf.Tensor) -> tf.Tensor:
    """[2, ids]"""
    places = tf.stack([ids % SIZES[0], ids % SIZES[1] + SIZES[0]])
    return tf.where(ids >= 0, places, _MISSING)
