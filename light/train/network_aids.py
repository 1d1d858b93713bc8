"""What the user's network needs to train well in Light's step."""

from collections.abc import Iterator
from contextlib import contextmanager

import keras
import tensorflow as tf

_FIRST_WINDOW = 10.0  # so that it grows as that of the dense weights' average does


@contextmanager
def settling_statistics(network: keras.layers.Layer | None, steps: tf.Variable) -> Iterator[None]:
    """Inside, each BatchNormalization averages over no more than the last tenth of the steps.

    Its moving variance starts at 1, and that of new rows is near 0. At Keras's momentum, a run of
    under a thousand steps would be scored and exported with the wrong scale.
    """
    layers = network._flatten_layers() if network is not None else []
    norms = [
        (each, each.momentum)
        for each in layers
        if isinstance(each, keras.layers.BatchNormalization)
    ]
    try:
        for layer, momentum in norms:
            taken = tf.cast(steps, tf.float32)
            layer.momentum = tf.minimum(taken / (taken + _FIRST_WINDOW), momentum)
        yield
    finally:
        for layer, momentum in norms:
            layer.momentum = momentum
