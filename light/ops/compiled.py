"""Runs the dense parts of the stock forms under XLA.

XLA compiles a function anew for each shape, and here every batch has its own numbers of rows,
requests and behaviours. So sizes are rounded up, to one of two values between powers of two.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import tensorflow as tf

from light.ops.forms import stock_forms

_SIZES = sorted({1, *(size << shift for size in (8, 12) for shift in range(28))})


class _Mode(NamedTuple):
    compile: bool = False
    products: tf.DType = tf.float32


_PLAIN = _Mode()
_mode = ContextVar("compiled_forms", default=_PLAIN)


@contextmanager
def compiled_forms(products: tf.DType = tf.float32) -> Iterator[None]:
    """Whatever is traced inside suits a GPU. Matrices are multiplied in the type `products`."""
    with stock_forms(), _in_mode(_Mode(True, products)):
        yield


def compiling() -> bool:
    return _mode.get().compile


def rounded_up(size: tf.Tensor) -> tf.Tensor:
    """One of 1, 8, 12, 16, 24, 32, 48..."""
    # A GPU has no minimum of int64, and keeps int32 on the host, where shapes are needed anyway.
    large_enough = tf.where(tf.cast(size, tf.int32) <= _SIZES, _SIZES, tf.int32.max)
    return tf.cast(tf.reduce_min(large_enough), size.dtype)


def by_rows(function: Callable[..., tf.Tensor], *inputs: Any) -> tf.Tensor:
    """`function(*inputs)`, which must treat each row alone. When compiling, XLA runs it on padded
    rows. Inputs are tensors with the same number of rows, lists of them, or None."""
    if not compiling():
        return function(*inputs)
    rows = tf.shape(tf.nest.flatten(inputs)[0], tf.int64)[0]
    extra = rounded_up(rows) - rows

    def padded(tensor: tf.Tensor | None) -> tf.Tensor | None:
        if tensor is None:
            return None
        longer = tf.pad(tensor, [[0, extra]] + [[0, 0]] * (tensor.shape.rank - 1))
        return tf.ensure_shape(longer, [None, *tensor.shape[1:]])

    def whole(*arguments: Any) -> tf.Tensor:
        with _in_mode(_mode.get()._replace(compile=False)):
            return function(*arguments)

    compiled = tf.function(whole, jit_compile=True, autograph=False)
    return compiled(*tf.nest.map_structure(padded, inputs))[:rows]


def matmul(left: tf.Tensor, right: tf.Tensor, transpose_b: bool = False) -> tf.Tensor:
    """With mixed precision only this is narrowed. Weights, sums and the loss stay in float32, and
    bfloat16 has float32's range, so the loss needs no scaling."""
    products = _mode.get().products
    if products == tf.float32:
        return tf.matmul(left, right, transpose_b=transpose_b)
    narrow = tf.matmul(tf.cast(left, products), tf.cast(right, products), transpose_b=transpose_b)
    return tf.cast(narrow, left.dtype)


@contextmanager
def _in_mode(mode: _Mode) -> Iterator[None]:
    token = _mode.set(mode)
    try:
        yield
    finally:
        _mode.reset(token)
