"""A dense layer's arithmetic."""

import tensorflow as tf


def dense(inputs: tf.Tensor, kernel: tf.Tensor, addend: tf.Tensor, relu: bool) -> tf.Tensor:
    """`inputs @ kernel + addend`, then ReLU if asked. `addend` is [units] or [rows, units]."""
    outputs = tf.matmul(inputs, kernel) + addend
    return tf.nn.relu(outputs) if relu else outputs
