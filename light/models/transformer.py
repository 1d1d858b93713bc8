"""Self-attention over ragged sequences."""

from typing import Any

import keras
import tensorflow as tf

from light.models.projection import Projection
from light.ops.attention import attention
from light.ops.compiled import by_rows


@keras.saving.register_keras_serializable("light")
class TransformerBlock(keras.layers.Layer):
    """Self-attention and a feed-forward layer, both residual, over flat tokens, [tokens, dim].

    Tokens attend within the segments that `splits` marks. There is no normalisation, which would
    blow the near-zero vectors of rare ids up to full size.
    """

    def __init__(self, heads: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.heads = heads

    def build(self, tokens_shape: tuple[int, int]) -> None:
        dim = tokens_shape[-1]
        self.width = -(-dim // self.heads)
        inner = self.heads * self.width
        self.query, self.key, self.value = (Projection(inner) for _ in range(3))
        self.mix, self.narrow = (Projection(dim, residual=True) for _ in range(2))
        self.widen = Projection(2 * dim, relu=True)
        for layer in (self.query, self.key, self.value, self.widen):
            layer.build([tokens_shape])
        self.mix.build([(None, inner)])
        self.narrow.build([(None, 2 * dim)])

    def call(self, tokens: tf.Tensor, splits: tf.Tensor) -> tf.Tensor:
        queries, keys, values = (
            tf.reshape(layer([tokens]), [-1, self.heads, self.width])
            for layer in (self.query, self.key, self.value)
        )
        attended = attention(queries, keys, values, splits, splits)
        return by_rows(self._feed_forward, attended, tokens)

    def _feed_forward(self, attended: tf.Tensor, tokens: tf.Tensor) -> tf.Tensor:
        tokens = self.mix([tf.reshape(attended, [-1, self.heads * self.width])], onto=tokens)
        return self.narrow([self.widen([tokens])], onto=tokens)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "heads": self.heads}
