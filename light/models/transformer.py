"""Self-attention over ragged sequences."""

from typing import Any

import keras
import tensorflow as tf

from light.models.projection import Projection
from light.ops.attention import attention
from light.ops.compiled import by_rows
from light.ops.forms import Form, default_form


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
        self.query, self.key, self.value = (
            Projection(inner, name=name) for name in ("asking", "key", "value")
        )
        self.mix, self.narrow = (
            Projection(dim, residual=True, name=name) for name in ("value_mix", "narrow")
        )
        self.widen = Projection(2 * dim, relu=True, name="widen")
        for layer in (self.query, self.key, self.value, self.widen):
            layer.build([tokens_shape])
        self.mix.build([(None, inner)])
        self.narrow.build([(None, 2 * dim)])

    def call(self, tokens: tf.Tensor, splits: tf.Tensor, form: Form | None = None) -> tf.Tensor:
        form = form or default_form()
        queries, keys, values = (
            tf.reshape(layer([tokens], form=form), [-1, self.heads, self.width])
            for layer in (self.query, self.key, self.value)
        )
        attended = attention(queries, keys, values, splits, splits, form)
        return by_rows(self._feed_forward, form, attended, tokens)

    def _feed_forward(self, form: Form, attended: tf.Tensor, tokens: tf.Tensor) -> tf.Tensor:
        attended = tf.reshape(attended, [-1, self.heads * self.width])
        tokens = self.mix([attended], onto=tokens, form=form)
        return self.narrow([self.widen([tokens], form=form)], onto=tokens, form=form)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "heads": self.heads}
