"""Faster equals of TensorFlow's ops that turn values into text and text into buckets."""

from typing import Any

import tensorflow as tf

from light.ops.library import kernels

tf.no_gradient("LightAsString")
tf.no_gradient("LightHashBucket")


def as_string(
    x: Any,
    precision: int = -1,
    scientific: bool = False,
    shortest: bool = False,
    width: int = -1,
    fill: str = "",
    name: str | None = None,
) -> tf.Tensor | tf.RaggedTensor:
    """`tf.strings.as_string`, byte for byte, of a dense or ragged tensor."""
    options = (precision, scientific, shortest, width, fill, name)
    if isinstance(x, tf.RaggedTensor):
        return x.with_flat_values(as_string(x.flat_values, *options))
    # With these options the stock op departs from printf on very large and very small numbers.
    erratic = (scientific or shortest) and (precision > 38 or (width > 0 and fill == "0"))
    if erratic or (isinstance(x, tf.Tensor) and x.dtype is tf.variant):
        return tf.strings.as_string(x, *options)
    return kernels.light_as_string(x, *options)


def hash_bucket(x: Any, buckets: int, name: str | None = None) -> tf.Tensor | tf.RaggedTensor:
    """`tf.strings.to_hash_bucket_fast(tf.strings.as_string(x), buckets)`, with no strings between.

    Every value gets a bucket: unlike `light.data.Hashed`, this knows no missing ids.
    """
    if isinstance(x, tf.RaggedTensor):
        return x.with_flat_values(hash_bucket(x.flat_values, buckets, name))
    if isinstance(x, tf.Tensor) and x.dtype is tf.string:  # there is no work to leave out
        return tf.strings.to_hash_bucket_fast(x, buckets, name)
    return kernels.light_hash_bucket(x, buckets, name)
