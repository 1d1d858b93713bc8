"""One training step, in two halves with room for an exchange of gradients between them."""

from typing import NamedTuple

import tensorflow as tf

from light.logs.batching import Rows
from light.models import ClickModel, Embedding
from light.ops.lookup import record_lookups
from light.ops.update import TableGradient, Upstream
from light.train.optimizer import Optimizer, Rates


class Gradients(NamedTuple):
    """Sums over rows, not means, so those of several workers add up to those of a global batch."""

    dense: list[tf.Tensor]
    tables: list[TableGradient]
    loss: tf.Tensor
    weight: tf.Tensor
    rows: tf.Tensor


class Step:
    """Trains a model. Call the methods inside a `tf.function`, best one that also takes the batch
    from its iterator; they need no AutoGraph.

    The same weights, state and batch always give the same bits.
    """

    def __init__(self, model: ClickModel, rates: Rates | None = None, seed: int = 0) -> None:
        self.model, self._seed = model, seed % 2**31
        layers = model._flatten_layers()
        tables = [model.encoder.table, *(e.embeddings for e in layers if isinstance(e, Embedding))]
        is_table = {id(table) for table in tables}
        trainable = model.trainable_variables
        self.optimizer = Optimizer(
            [weight.value for weight in trainable if id(weight) not in is_table],
            [weight.value for weight in trainable if id(weight) in is_table],
            rates or Rates(),
        )

    @property
    def variables(self) -> list[tf.Variable]:
        """All that a checkpoint needs, in an order that the architecture fixes."""
        return [weight.value for weight in self.model.variables] + self.optimizer.variables

    def train(self, rows: Rows) -> tf.Tensor:
        """Updates the model, and returns the final score's mean loss before the update."""
        return self.apply(self.gradients(rows))

    def gradients(self, rows: Rows) -> Gradients:
        weights = tf.ones_like(rows.labels) if rows.weights is None else rows.weights
        weight = tf.reduce_sum(weights)
        seed = (self.optimizer.steps + self._seed * 7919) % 2**31 * 0x9E3779B1 % 2**32
        with tf.GradientTape() as tape, record_lookups(tape, seed) as lookups:
            self.model._clear_losses()
            losses = [
                tf.reduce_sum(weights * (tf.nn.softplus(logits) - rows.labels * logits))
                for logits in self.model.training_logits(rows.features, rows.splits)
            ]
            total = tf.add_n(losses + [weight * penalty for penalty in self.model.losses])
        dense, outputs = tape.gradient(total, (self.optimizer.dense, [x.output for x in lookups]))

        tables = []
        for table in self.optimizer.tables:
            parts = [
                Upstream(lookup.columns, lookup.summed, tf.convert_to_tensor(gradient))
                for lookup, gradient in zip(lookups, outputs, strict=True)
                if lookup.table is table and gradient is not None
            ]
            tables.append(TableGradient(table.shape[1], parts, seed))
        dense = [
            tf.zeros(variable.shape) if gradient is None else tf.convert_to_tensor(gradient)
            for variable, gradient in zip(self.optimizer.dense, dense, strict=True)
        ]
        return Gradients(dense, tables, losses[0], weight, tf.cast(tf.size(weights), tf.float32))

    def apply(self, gradients: Gradients) -> tf.Tensor:
        """Updates the model, and returns the mean loss."""
        scale = tf.math.divide_no_nan(1.0, gradients.weight)
        self.optimizer.apply(gradients.dense, gradients.tables, scale, scale * gradients.rows)
        return gradients.loss * scale
