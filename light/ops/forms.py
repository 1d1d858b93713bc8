"""Chooses between the fused CPU kernels and their equivalents in stock TensorFlow ops."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import tensorflow as tf
from tensorflow.python.saved_model.save_context import in_save_context

_stock = ContextVar("stock_forms", default=False)


@contextmanager
def stock_forms() -> Iterator[None]:
    """Whatever runs or is traced inside uses stock ops only, over the same variables."""
    token = _stock.set(True)
    try:
        yield
    finally:
        _stock.reset(token)


def fused() -> bool:
    """Whether to use the fused kernels, which exist only for the CPU and only in Light."""
    return not (_stock.get() or in_save_context() or tf.config.get_visible_devices("GPU"))
