"""Keras's attention, forward and backward, with and without XLA."""

import keras
import numpy as np
import tensorflow as tf

from benchmarks.harness import Run


def forward_and_backward(inputs: np.ndarray, xla: bool) -> Run:
    """`inputs` holds queries, keys, values and upstream, each [batch, steps, heads, width]."""
    tensors = tf.unstack(inputs)

    @tf.function(jit_compile=xla)
    def gradients(*tensors: tf.Tensor) -> list[tf.Tensor]:
        outputs = keras.ops.dot_product_attention(*tensors[:3])
        return [outputs, *tf.gradients(outputs, tensors[:3], tensors[3])]

    return lambda: len(gradients(*tensors)[0])


def layer_forward_and_backward(inputs: np.ndarray) -> Run:
    """`MultiHeadAttention`, which also has four small projections."""
    _, batch, steps, heads, width = inputs.shape
    layer = keras.layers.MultiHeadAttention(heads, width)
    tensors = tf.unstack(inputs.reshape(4, batch, steps, heads * width))

    @tf.function
    def gradients(*tensors: tf.Tensor) -> list[tf.Tensor]:
        outputs = layer(*tensors[:3])
        return [outputs, *tf.gradients(outputs, tensors[:3], tensors[3])]

    return lambda: len(gradients(*tensors)[0])
