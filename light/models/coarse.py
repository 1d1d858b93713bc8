"""The pre-ranking model's body."""

from typing import Any

import keras
import tensorflow as tf

from light.models.architecture import Architecture
from light.models.behaviours import Behaviours
from light.models.inputs import Inputs
from light.models.tower import Tower
from light.ops import segments


class CoarseStage(keras.layers.Layer):
    """A perceptron over pooled embeddings, in which the short history counts as its mean.

    Pre-ranking comes before the organic results are known, so it leaves them out.
    """

    def __init__(self, architecture: Architecture, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.tower = Tower(architecture.hidden, name="tower")
        self.built = True

    def hidden(self, inputs: Inputs, splits: tf.Tensor) -> tf.Tensor:
        """[rows, the last hidden width]"""
        architecture, requests = inputs.architecture, segments.owners(splits)
        shared = inputs.parts("user", "context")
        if history := architecture.group("history"):
            short = Behaviours.latest(history, inputs, architecture.short)
            tokens, owners = inputs.tokens("history", short), segments.owners(short.splits)
            shared.append(tf.math.unsorted_segment_mean(tokens, owners, tf.size(splits) - 1))
        ad = inputs.parts("ad") or [tf.zeros([tf.size(requests), 1])]
        return self.tower(ad, shared or None, requests, form=inputs.form)
