"""Attention from a few queries to a list of vectors."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from light.models.projection import Projection
from light.ops.attention import attention
from light.ops.forms import Form, default_form


@keras.saving.register_keras_serializable("light")
class TargetAttention(keras.layers.Layer):
    """Makes `heads` queries from each row's parts, and lets them attend to the row's memory.

    The memory, [entries, dim], serves as keys and values as it is, so the cost for each entry is
    that of the attention alone. `row_splits` and `memory_splits` say which rows see which entries.
    The output is [rows, heads, dim].
    """

    def __init__(self, heads: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.heads = heads

    def build(self, parts_shape: Sequence[tuple[int, int]], memory_shape: tuple[int, int]) -> None:
        self.dim = memory_shape[-1]
        self.query = Projection(self.heads * self.dim, name="query")
        self.query.build(parts_shape)

    def call(
        self,
        parts: Sequence[tf.Tensor],
        memory: tf.Tensor,
        row_splits: tf.Tensor,
        memory_splits: tf.Tensor,
        form: Form | None = None,
    ) -> tf.Tensor:
        form = form or default_form()
        queries = self.query(parts, form=form)
        queries = tf.reshape(queries, [-1, 1, self.dim])  # [rows * heads, 1, dim]
        memory = tf.expand_dims(memory, 1)
        attended = attention(queries, memory, memory, row_splits * self.heads, memory_splits, form)
        return tf.reshape(attended, [-1, self.heads, self.dim])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "heads": self.heads}
