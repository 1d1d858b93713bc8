"""Keras's own training and test steps, with the forward pass fused before it is differentiated."""

import warnings
from contextlib import nullcontext
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from light.acceleration.fusion import fuse
from light.acceleration.graph import Graph
from light.acceleration.products import fuse_products
from light.acceleration.updates import by_row
from light.ops.forms import Form
from light.ops.heap import keep_freed_memory
from light.tables.keyed_variable import training_by_row

Logs = dict[str, Any]


class Pass(NamedTuple):
    """A batch, and what the model made of it."""

    x: Any
    y: Any
    weights: Any
    predictions: Any
    loss: tf.Tensor
    rows: tf.Tensor
    fused: list[Graph]


class Step:
    """Its methods are traced, never run eagerly."""

    def __init__(self, model: keras.Model, lazy: bool, form: Form) -> None:
        self.model, self.lazy, self.form = model, lazy, form
        keep_freed_memory()

    def train(self, batch: Any) -> Logs:
        done = self.forward(batch, training=True)
        self.apply(self.gradients(done))
        return self.metrics(done)

    def test(self, batch: Any) -> Logs:
        done = self.forward(batch, training=False)
        if done.fused:
            done.fused.append(fuse_products(done.loss))
        return self.metrics(done)

    def forward(self, batch: Any, training: bool) -> Pass:
        model, (x, y, weights) = self.model, keras.utils.unpack_x_y_sample_weight(batch)
        with training_by_row() if training else nullcontext():
            predictions = model(x, training=training) if model._call_has_training_arg else model(x)
        loss = model._compute_loss(x, y, predictions, weights, training=training)
        rows = tf.shape(next(each for each in keras.tree.flatten(x) if each is not None))[0]
        model._loss_tracker.update_state(loss, sample_weight=rows)
        loss = tf.identity(model.optimizer.scale_loss(loss) if training else loss)
        fused = [fuse(loss, model.variables)] if self.form.fused else []
        return Pass(x, y, weights, predictions, loss, rows, fused)

    def gradients(self, done: Pass) -> list[Any]:
        """Of the trainable weights. A tape would know only the ops from before they were fused."""
        with training_by_row():
            found = tf.gradients(done.loss, [each.value for each in self.model.trainable_weights])
        if done.fused:
            # Through identities, since a gradient itself may be replaced.
            found = [tf.identity(x) if isinstance(x, tf.Tensor) else x for x in found]
            values = [getattr(each, "values", each) for each in found if each is not None]
            done.fused.append(fuse_products(done.loss, *values))
        return found

    def apply(self, gradients: list[Any]) -> None:
        if not gradients:
            return warnings.warn("The model has no trainable weights.", stacklevel=1)
        with by_row(self.model, self.lazy, self.form):
            self.model.optimizer.apply(gradients, self.model.trainable_weights)

    def metrics(self, done: Pass) -> Logs:
        logs = self.model.compute_metrics(done.x, done.y, done.predictions, done.weights)
        for graph in done.fused:
            graph.rewire()
        return logs
