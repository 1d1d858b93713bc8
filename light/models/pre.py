"""The stage that needs no ad, and so can run while retrieval does."""

from typing import Any

import keras
import tensorflow as tf

from light.models.architecture import Architecture
from light.models.behaviours import Behaviours
from light.models.inputs import Inputs
from light.models.target_attention import TargetAttention
from light.models.transformer import TransformerBlock
from light.ops import segments


class PreStage(keras.layers.Layer):
    """Encodes the long history with a transformer, and pools it into a few vectors."""

    def __init__(self, architecture: Architecture, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.transformer = TransformerBlock(architecture.heads, name="transformer")
        self.pool = TargetAttention(architecture.slots, name="pool")
        self.built = True

    def vectors(self, inputs: Inputs, history: Behaviours) -> tf.Tensor:
        """[requests, slots, dim]"""
        # Windows count from the latest behaviour; each list's last entry ends one.
        ends = tf.where(history.distances % inputs.architecture.window == 0)[:, 0] + 1
        tokens = inputs.tokens("history", history)
        tokens = self.transformer(tokens, segments.from_ends(ends), form=inputs.form)

        sizes = segments.lengths(history.splits)
        length = tf.math.log1p(tf.cast(sizes, tf.float32))[:, None] / 4
        asking, requests = [length, *inputs.parts("user")], segments.each_alone(tf.size(sizes))
        return self.pool(asking, tokens, requests, history.splits, form=inputs.form)
