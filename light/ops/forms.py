"""The choice between the fused CPU kernels and their equivalents in stock TensorFlow ops."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import tensorflow as tf
from tensorflow.python.saved_model.save_context import in_save_context


@dataclass(frozen=True)
class Form:
    """Which ops do a model's arithmetic. Ops take it as an argument, and layers pass it on."""

    fused: bool = False
    """Light's kernels, which exist only for the CPU and only in Light."""
    compiled: bool = False
    """Whether the dense parts of the stock ops run under XLA, as suits a GPU."""
    products: tf.DType = tf.float32
    """The type in which the stock ops multiply matrices."""


FUSED, STOCK = Form(fused=True), Form()

_stock = ContextVar("stock_forms", default=False)


@contextmanager
def stock_forms() -> Iterator[None]:
    """Inside, Light's layers in a model of your own use stock ops, over the same variables."""
    token = _stock.set(True)
    try:
        yield
    finally:
        _stock.reset(token)


def default_form() -> Form:
    """For a layer that is given none, as in a user's own model."""
    needs_stock = _stock.get() or in_save_context() or tf.config.get_visible_devices("GPU")
    return STOCK if needs_stock else FUSED
