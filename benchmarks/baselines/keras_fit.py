"""The coarse model as most people write it: an `Embedding` a column, and `model.fit`."""

from typing import Any

import keras
import tensorflow as tf

from benchmarks.baselines.stock_step import perceptron
from benchmarks.workloads import BUCKETS, LABEL, Workload


def model(workload: Workload, dim: int) -> keras.Model:
    inputs = {name: keras.Input([], dtype="int64", name=name) for name in workload.ids}
    inputs |= {name: keras.Input([None], dtype="int64", name=name) for name in workload.lists}
    inputs["numbers"] = keras.Input([len(workload.numbers)], name="numbers")
    parts = [keras.layers.Embedding(BUCKETS, dim)(inputs[name]) for name in workload.ids]
    for name in workload.lists:
        vectors = keras.layers.Embedding(BUCKETS + 1, dim, mask_zero=True)(inputs[name])
        parts.append(keras.layers.GlobalAveragePooling1D()(vectors))
    joined = keras.layers.Concatenate()([*parts, inputs["numbers"]])
    result = keras.Model(inputs, perceptron(joined.shape[1])(joined))
    result.compile("adagrad", keras.losses.BinaryCrossentropy(from_logits=True))
    return result


def example(workload: Workload, batch: dict[str, Any]) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
    """Inputs and labels for `fit`. Keras pads with 0, and its mean of an empty list is NaN."""
    inputs = {name: batch[name] for name in workload.ids}
    for name in workload.lists:
        padded = (batch[name] + 1).to_tensor()
        inputs[name] = tf.concat([tf.maximum(padded[:, :1], 1), padded[:, 1:]], 1)
    inputs["numbers"] = tf.math.log1p(tf.stack([batch[name] for name in workload.numbers], 1))
    return inputs, batch[LABEL]
