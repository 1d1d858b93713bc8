"""The effect of how an ad was shown, kept apart from the ad's own merit."""

from typing import Any

import keras
import tensorflow as tf

from light.models.inputs import Inputs
from light.models.projection import Projection
from light.models.tower import Tower

_GAIN = 10.0  # lets one weight keep up with the whole tower


class BiasTower(keras.layers.Layer):
    """In training, adds a term from the bias features to each logit. Elsewhere adds a constant.

    The constant has a loss of its own, so scores are calibrated for the mix of slots in the log.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.tower, self.head = Tower([16], name="tower"), Projection(1, name="head")
        self.typical = self.add_weight(shape=(), initializer="zeros", name="typical")
        self.built = True

    def held_constant(self, logits: tf.Tensor) -> tf.Tensor:
        return logits + _GAIN * self.typical.value

    def as_shown(self, inputs: Inputs, logits: list[tf.Tensor]) -> list[tf.Tensor]:
        """The logits to train on: each with the bias term, and one that fits the constant."""
        hidden = self.tower(inputs.parts("bias"), form=inputs.form)
        term = tf.reshape(self.head([hidden], form=inputs.form), [-1])
        return [*(own + term for own in logits), self.held_constant(tf.stop_gradient(logits[0]))]
