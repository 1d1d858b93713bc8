"""A dense layer's arithmetic."""

import tensorflow as tf

from light.ops.compiled import matmul
from light.ops.forms import Form
from light.ops.library import kernels


def dense(
    inputs: tf.Tensor, kernel: tf.Tensor, addend: tf.Tensor, relu: bool, form: Form
) -> tf.Tensor:
    """`inputs @ kernel + addend`, then ReLU if asked. `addend` is [units] or [rows, units]."""
    if form.fused and inputs.dtype == tf.float32:
        return kernels.light_dense(inputs, kernel, addend, relu)
    outputs = matmul(inputs, kernel, form) + addend
    return tf.nn.relu(outputs) if relu else outputs


@tf.RegisterGradient("LightDense")
def _gradient(op: tf.Operation, upstream: tf.Tensor) -> list[tf.Tensor]:
    inputs, kernel, addend = op.inputs
    relu = op.get_attr("relu")
    outputs = op.outputs[0] if relu else upstream  # lets the forward pass free or reuse its own
    is_bias = addend.shape.rank == 1
    return list(kernels.light_dense_grad(inputs, kernel, outputs, upstream, relu, is_bias))
