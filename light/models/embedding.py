"""An embedding table for hashed ids."""

from typing import Any

import keras
import tensorflow as tf

from light.ops.bags import Bags
from light.ops.forms import default_form
from light.ops.lookup import lookup


@keras.saving.register_keras_serializable("light")
class Embedding(keras.layers.Layer):
    """Like Keras's `Embedding`, but -1, the id of padding and missing values, gives zeros.

    Args:
        input_dim: the number of buckets.
        output_dim: the width of a vector.
        pool: whether to average over the last axis of the ids, leaving -1 out. Ids are then
            [batch, length] or ragged, and the output is [batch, output_dim]. Otherwise ids have
            any shape, and the layer passes a mask on to the layers that follow.
        embeddings_initializer: what the table starts with.
    """

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        pool: bool = False,
        embeddings_initializer: Any = "uniform",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.input_dim, self.output_dim, self.pool = input_dim, output_dim, pool
        self.embeddings_initializer = keras.initializers.get(embeddings_initializer)
        self.embeddings = self.add_weight(
            shape=(input_dim, output_dim),
            initializer=self.embeddings_initializer,
            name="embeddings",
            autocast=False,
        )

    def call(self, ids: tf.Tensor | tf.RaggedTensor) -> tf.Tensor | tf.RaggedTensor:
        ids = tf.cast(ids, tf.int64)
        if self.pool:
            return self._look_up(ids)
        if isinstance(ids, tf.RaggedTensor):
            return ids.with_flat_values(self.call(ids.flat_values))
        vectors = self._look_up(tf.reshape(ids, [-1]))
        vectors = tf.reshape(vectors, tf.concat([tf.shape(ids), [self.output_dim]], 0))
        return tf.ensure_shape(vectors, self.compute_output_shape(tuple(ids.shape)))

    def _look_up(self, ids: tf.Tensor | tf.RaggedTensor) -> tf.Tensor:
        vectors = lookup(
            self.embeddings.value, [Bags(ids, self.input_dim)], "concat", default_form()
        )
        return tf.cast(vectors, self.compute_dtype)

    def compute_mask(self, ids: tf.Tensor, mask: None = None) -> tf.Tensor | None:
        if self.pool or isinstance(ids, tf.RaggedTensor):
            return None
        return keras.ops.greater_equal(ids, 0)

    def compute_output_shape(self, shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return (*(shape[:1] if self.pool else shape), self.output_dim)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "input_dim": self.input_dim,
            "output_dim": self.output_dim,
            "pool": self.pool,
            "embeddings_initializer": keras.initializers.serialize(self.embeddings_initializer),
        }
