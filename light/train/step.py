"""One training step, in two halves with room for an exchange of gradients between them."""

from typing import Any, NamedTuple

import tensorflow as tf

from light.logs.batching import Rows
from light.models import ClickModel
from light.ops.forms import FUSED, Form
from light.ops.heap import keep_freed_memory
from light.tables import HashedTable, Training
from light.train.network_aids import settling_statistics
from light.train.optimizer import Optimizer, Rates


class Gradients(NamedTuple):
    """Sums over rows, not means, so those of several workers add up to those of a global batch."""

    dense: list[tf.Tensor]
    tables: list[Any]
    """What each table's `push` takes, or None for one that the model does not use."""
    loss: tf.Tensor
    weight: tf.Tensor
    rows: tf.Tensor


class Step:
    """Pulls a block from each table, computes, and pushes the blocks' gradients back.

    Call the methods inside a `tf.function`, best one that also takes the batch from its iterator;
    they need no AutoGraph. The same weights, state and batch always give the same bits.
    """

    def __init__(
        self, model: ClickModel, rates: Rates | None = None, seed: int = 0, form: Form = FUSED
    ) -> None:
        self.model, self.form, self._seed = model, form, seed % 2**31
        self._network = model.own_layers().get("network")
        if self._network is not None:
            keep_freed_memory()
        self._layer_tables = model.layer_tables()
        self.tables = {**model.encoder.tables, **self._layer_tables}
        in_tables = {id(t.weights) for t in self.tables.values() if isinstance(t, HashedTable)}
        own = {n: w for n, w in model.named_variables().items() if id(w.value) not in in_tables}
        trainable = {id(weight) for weight in model.trainable_variables}
        dense = {name: weight.value for name, weight in own.items() if id(weight) in trainable}
        self.optimizer = Optimizer(dense, list(self.tables.values()), rates or Rates())
        self.variables = {f"weights/{name}": weight.value for name, weight in own.items()}
        """All that a checkpoint needs beside `tables`, by the names that it stores them under."""
        self.variables |= self.optimizer.variables

    def train(self, rows: Rows) -> tf.Tensor:
        """Updates the model, and returns the final score's mean loss before the update."""
        return self.apply(self.gradients(rows))

    def gradients(self, rows: Rows) -> Gradients:
        weights = tf.ones_like(rows.labels) if rows.weights is None else rows.weights
        weight, dense = tf.reduce_sum(weights), list(self.optimizer.dense.values())
        with settling_statistics(self._network, self.optimizer.steps), tf.GradientTape() as tape:
            training = Training(tape, self._dropout_seed())
            inputs = self.model.pull(rows.features, self.form, training)
            self.model._clear_losses()
            losses = [
                tf.reduce_sum(weights * (tf.nn.softplus(logits) - rows.labels * logits))
                for logits in self.model.training_logits(inputs, rows.splits)
            ]
            penalties = [tf.reduce_sum(tf.cast(each, tf.float32)) for each in self.model.losses]
            total = tf.add_n(losses + [weight * penalty for penalty in penalties])
        blocks = inputs.blocks | {
            name: table.pull({}, self.form, training) for name, table in self._layer_tables.items()
        }
        watched = {name: block.watched for name, block in blocks.items()}
        of_dense, of_watched = tape.gradient(total, (dense, watched))
        tables = [
            blocks[name].gradient(of_watched[name]) if name in blocks else None
            for name in self.tables
        ]
        of_dense = [
            tf.zeros(variable.shape) if gradient is None else tf.convert_to_tensor(gradient)
            for variable, gradient in zip(dense, of_dense, strict=True)
        ]
        return Gradients(of_dense, tables, losses[0], weight, tf.cast(tf.size(weights), tf.float32))

    def apply(self, gradients: Gradients) -> tf.Tensor:
        """Updates the model, and returns the mean loss."""
        scale = tf.math.divide_no_nan(1.0, gradients.weight)
        scales, seed = (scale, scale * gradients.rows), self._dropout_seed()
        self.optimizer.apply(gradients.dense, gradients.tables, scales, seed, self.form)
        return gradients.loss * scale

    def _dropout_seed(self) -> tf.Tensor:
        return (self.optimizer.steps + self._seed * 7919) % 2**31 * 0x9E3779B1 % 2**32
