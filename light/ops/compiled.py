"""Runs the dense parts of the stock forms under XLA.

XLA compiles a function anew for each shape, and here every batch has its own numbers of rows,
requests and behaviours. So sizes are rounded up, to one of two values between powers of two.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import tensorflow as tf

from light.ops.forms import Form

_SIZES = sorted({1, *(size << shift for size in (8, 12) for shift in range(28))})


def rounded_up(size: tf.Tensor) -> tf.Tensor:
    """One of 1, 8, 12, 16, 24, 32, 48..."""
    # A GPU has no minimum of int64, and keeps int32 on the host, where shapes are needed anyway.
    large_enough = tf.where(tf.cast(size, tf.int32) <= _SIZES, _SIZES, tf.int32.max)
    return tf.cast(tf.reduce_min(large_enough), size.dtype)


def by_rows(function: Callable[..., tf.Tensor], form: Form, *inputs: Any) -> tf.Tensor:
    """`function(form, *inputs)`, which must treat each row alone. In a compiled form, XLA runs it
    on padded rows. Inputs are tensors with the same number of rows, lists of them, or None."""
    if not form.compiled:
        return function(form, *inputs)
    rows = tf.shape(tf.nest.flatten(inputs)[0], tf.int64)[0]
    extra = rounded_up(rows) - rows

    def padded(tensor: tf.Tensor | None) -> tf.Tensor | None:
        if tensor is None:
            return None
        longer = tf.pad(tensor, [[0, extra]] + [[0, 0]] * (tensor.shape.rank - 1))
        return tf.ensure_shape(longer, [None, *tensor.shape[1:]])

    def whole(*arguments: Any) -> tf.Tensor:
        return function(replace(form, compiled=False), *arguments)

    compiled = tf.function(whole, jit_compile=True, autograph=False)
    return compiled(*tf.nest.map_structure(padded, inputs))[:rows]


def matmul(left: tf.Tensor, right: tf.Tensor, form: Form, transpose_b: bool = False) -> tf.Tensor:
    """With mixed precision only this is narrowed. Weights, sums and the loss stay in float32, and
    bfloat16 has float32's range, so the loss needs no scaling."""
    products = form.products
    if products == tf.float32:
        return tf.matmul(left, right, transpose_b=transpose_b)
    narrow = tf.matmul(tf.cast(left, products), tf.cast(right, products), transpose_b=transpose_b)
    return tf.cast(narrow, left.dtype)
