"""The best steps in stock TensorFlow that we could write for a Keras model's layers as they are.

Both update only the rows of the batch, and run a whole pass inside one graph.
"""

from collections.abc import Callable
from typing import Any
from unittest import mock

import keras
import tensorflow as tf

from benchmarks.own_models import RATE


def step(model: keras.Model, xla: bool) -> Callable[[Any, tf.Tensor], tf.Tensor]:
    weights = [weight.value for weight in model.trainable_weights]
    squares = [each.value for each in model.optimizer._accumulators]

    def sparse_read(variable: keras.Variable, ids: tf.Tensor, name: Any = None) -> tf.Tensor:
        """Without it, Keras's gather copies the whole table after each sparse update."""
        return variable.value.sparse_read(ids)

    @tf.function(jit_compile=xla, autograph=False)
    def train(x: Any, y: tf.Tensor) -> tf.Tensor:
        with (
            mock.patch.object(keras.Variable, "sparse_read", sparse_read, create=True),
            tf.GradientTape() as tape,
        ):
            loss = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(y, model(x)))
        for weight, square, gradient in zip(
            weights, squares, tape.gradient(loss, weights), strict=True
        ):
            state = {"var": weight.handle, "accum": square.handle, "lr": RATE}
            if not isinstance(gradient, tf.IndexedSlices):
                tf.raw_ops.ResourceApplyAdagrad(**state, grad=gradient)
                continue
            values, rows = gradient.values, gradient.indices
            if xla:  # which has no sparse Adagrad
                square.scatter_add(tf.IndexedSlices(tf.square(values), rows))
                change = RATE * values * tf.math.rsqrt(tf.gather(square, rows))
                weight.scatter_sub(tf.IndexedSlices(change, rows))
            else:
                tf.raw_ops.ResourceSparseApplyAdagrad(**state, grad=values, indices=rows)
        return loss

    return train
