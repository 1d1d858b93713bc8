"""The stage that needs no ad, and so can run while retrieval does."""

from typing import Any

import keras
import tensorflow as tf

from light.models.architecture import Architecture
from light.models.behaviours import Behaviours
from light.models.encoder import Batch, Encoder
from light.models.target_attention import TargetAttention
from light.models.transformer import TransformerBlock
from light.ops import segments


class PreStage(keras.layers.Layer):
    """Encodes the long history with a transformer, and pools it into a few vectors."""

    def __init__(self, architecture: Architecture, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.architecture = architecture
        self.transformer = TransformerBlock(architecture.heads)
        self.pool = TargetAttention(architecture.slots)
        self.built = True

    def vectors(self, encoder: Encoder, batch: Batch, history: Behaviours) -> tf.Tensor:
        """[requests, slots, dim]"""
        shape = self.architecture
        # Windows count from the latest behaviour; each list's last entry ends one.
        ends = tf.where(history.distances % shape.window == 0)[:, 0] + 1
        tokens = self.transformer(encoder.tokens("history", history), segments.from_ends(ends))

        sizes = segments.lengths(history.splits)
        length = tf.math.log1p(tf.cast(sizes, tf.float32))[:, None] / 4
        asking = [length, *encoder.parts(batch, "user")]
        return self.pool(asking, tokens, segments.each_alone(tf.size(sizes)), history.splits)
