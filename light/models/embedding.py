"""An embedding table for hashed ids, or for keys."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from light.data.specs import check_count
from light.errors import InputError
from light.ops.bags import Bags, Ids
from light.ops.forms import default_form
from light.ops.lookup import lookup
from light.tables import KeyedConfig
from light.tables.keyed_variable import KeyedVariable


@keras.saving.register_keras_serializable("light")
class Embedding(keras.layers.Layer):
    """Like Keras's `Embedding`, but -1, the id of padding and missing values, gives zeros.

    Args:
        input_dim: the number of buckets, or None for a keyed table. That has a row for each key
            that training has met, and takes the others for missing. `light.accelerate` trains it.
        output_dim: the width of a vector.
        pool: whether to average over the last axis of the ids, leaving -1 out. Ids are then
            [batch, length] or ragged, and the output is [batch, output_dim]. Otherwise ids have
            any shape, and the layer passes a mask on to the layers that follow.
        embeddings_initializer: what the table starts with. A keyed one takes `RandomUniform`,
            `Constant` or `Zeros`.
        min_count: how often training must meet a key before it gets a row.
        max_rows: past this, a keyed table's least used rows give way.
    """

    def __init__(
        self,
        input_dim: int | None,
        output_dim: int,
        pool: bool = False,
        embeddings_initializer: Any = "uniform",
        min_count: int = 1,
        max_rows: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.input_dim, self.output_dim, self.pool = input_dim, output_dim, pool
        self.min_count, self.max_rows = min_count, max_rows
        self.embeddings_initializer = keras.initializers.get(embeddings_initializer)
        if input_dim is None:
            self._make_keyed_table()
            return
        if min_count != 1 or max_rows is not None:
            raise InputError("min_count and max_rows are for keyed tables: Embedding(None, ...).")
        self.embeddings = self.add_weight(
            shape=(input_dim, output_dim),
            initializer=self.embeddings_initializer,
            name="embeddings",
            autocast=False,
        )

    def _make_keyed_table(self) -> None:
        check_count("output_dim", self.output_dim, 1)
        check_count("min_count", self.min_count, 1, 2**24)
        if self.max_rows is not None:
            check_count("max_rows", self.max_rows, 1, 2**31 - 1)
        self.supports_jit, self.autocast = False, False
        config = KeyedConfig(self.min_count, self.max_rows)
        with keras.name_scope(self.name):
            self.embeddings = KeyedVariable(config, self.output_dim, self.embeddings_initializer)
        self.embeddings.trainable = self.trainable
        self._exported = self.embeddings.exported

    @property
    def variables(self) -> list[keras.Variable]:
        exported = self.embeddings.export_variables if self.input_dim is None else []
        return [*super().variables, *exported]

    def call(self, ids: Ids) -> tf.Tensor | tf.RaggedTensor:
        if self.input_dim is None and ids.dtype != tf.int64:
            raise InputError(
                f'The keyed table "{self.name}" needs int64 keys, but got {ids.dtype.name}, which '
                'loses their digits. Give its keras.Input dtype="int64".'
            )
        ids = tf.cast(ids, tf.int64)
        if self.pool:
            return self._look_up(ids)[0]
        if isinstance(ids, tf.RaggedTensor):
            return ids.with_flat_values(self.call(ids.flat_values))
        vectors, rows = self._look_up(tf.reshape(ids, [-1]))
        vectors = tf.reshape(vectors, tf.concat([tf.shape(ids), [self.output_dim]], 0))
        vectors = tf.ensure_shape(vectors, self.compute_output_shape(tuple(ids.shape)))
        if self.input_dim is None:
            vectors._keras_mask = tf.reshape(rows >= 0, tf.shape(ids))
        return vectors

    def _look_up(self, ids: Ids) -> tuple[tf.Tensor, Ids]:
        """Also gives the ids with -1 for those that have no row."""
        if self.input_dim is None:
            vectors, ids = self.embeddings.look_up(ids)
        else:
            bags = [Bags(ids, self.input_dim)]
            vectors = lookup(self.embeddings.value, bags, "concat", default_form())
        return tf.cast(vectors, self.compute_dtype), ids

    def compute_mask(self, ids: tf.Tensor, mask: None = None) -> tf.Tensor | None:
        if self.pool or isinstance(ids, tf.RaggedTensor):
            return None
        return keras.ops.greater_equal(ids, 0)

    def save_own_variables(self, store: Any) -> None:
        if self.input_dim is not None:
            return super().save_own_variables(store)
        with self.embeddings.snapshot() as chunks:
            for number, chunk in enumerate(chunks):
                store[str(number)] = np.frombuffer(chunk, np.uint8)

    def load_own_variables(self, store: Any) -> None:
        if self.input_dim is not None:
            return super().load_own_variables(store)
        self.embeddings.load(np.asarray(store[str(n)]).tobytes() for n in range(len(store.keys())))

    def compute_output_shape(self, shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return (*(shape[:1] if self.pool else shape), self.output_dim)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "input_dim": self.input_dim,
            "output_dim": self.output_dim,
            "pool": self.pool,
            "embeddings_initializer": keras.initializers.serialize(self.embeddings_initializer),
            "min_count": self.min_count,
            "max_rows": self.max_rows,
        }
