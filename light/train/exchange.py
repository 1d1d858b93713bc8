"""Adds up the gradients of all workers, inside the step's graph."""

from itertools import count
from typing import NamedTuple

import horovod.tensorflow as hvd
import tensorflow as tf

from light.train.step import Gradients, Step


class Exchanged(NamedTuple):
    """`gradients` and `signals` are the same on all workers, bit for bit."""

    gradients: Gradients
    signals: tf.Tensor
    seconds: tf.Tensor  # from when this worker was ready, so waiting for the slowest is in it
    bytes: tf.Tensor  # that this worker received; it sent about as many


def exchange(step: Step, own: Gradients, signals: tf.Tensor) -> Exchanged:
    """One allreduce for all that is dense, and for each table allgathers of its distinct rows.

    `signals`, float32 [n], are added up along the way, so that agreeing costs no further message.
    """
    summands = [*own.dense, own.loss, own.weight, own.rows, signals]
    flat = tf.concat([tf.reshape(summand, [-1]) for summand in summands], 0)
    numbers = count()
    own_rows = [
        [_empty(spec, signals, next(numbers)) for spec in table.tensor_specs()]
        if gradient is None
        else table.to_tensors(gradient, step.form)
        for table, gradient in zip(step.tables.values(), own.tables, strict=True)
    ]
    with tf.control_dependencies([flat, *tf.nest.flatten(own_rows)]):
        started = tf.timestamp()
    # Horovod pairs operations by name, and a worker with no batch takes part from another graph.
    with tf.control_dependencies([started]):
        total = hvd.allreduce(flat, op=hvd.Sum, name="dense", ignore_name_scope=True)
        all_rows = [
            [_gather(tensor, f"table_{table}_{part}") for part, tensor in enumerate(tensors)]
            for table, tensors in enumerate(own_rows)
        ]
    with tf.control_dependencies([total, *tf.nest.flatten(all_rows)]):
        seconds = tf.timestamp() - started

    pieces = tf.split(total, [summand.shape.num_elements() for summand in summands])
    *dense, loss, weight, rows, signals = map(tf.reshape, pieces, (s.shape for s in summands))
    tables = [
        table.from_tensors(tensors)
        for table, tensors in zip(step.tables.values(), all_rows, strict=True)
    ]
    ring = 2 * (hvd.size() - 1) / hvd.size() * _bytes([flat])
    received = ring + _bytes(tf.nest.flatten(all_rows)) - _bytes(tf.nest.flatten(own_rows))
    return Exchanged(Gradients(dense, tables, loss, weight, rows), signals, seconds, received)


def no_gradients(step: Step) -> Gradients:
    """What a worker brings when its rows have run out."""
    zero = tf.zeros([])
    dense = [tf.zeros(weight.shape) for weight in step.optimizer.dense.values()]
    return Gradients(dense, [None] * len(step.tables), zero, zero, zero)


def _empty(spec: tf.TensorSpec, signals: tf.Tensor, number: int) -> tf.Tensor:
    """Grappler must take it for neither a constant nor a copy of another. It would drop the
    allgather of such a tensor, and leave the other workers waiting."""
    none = tf.minimum(tf.cast(signals[0], tf.int32) + number, 0)
    return tf.zeros([none, *spec.shape[1:]], spec.dtype)


def _gather(tensor: tf.Tensor, name: str) -> tf.Tensor:
    return hvd.allgather(tensor, name=name, ignore_name_scope=True)


def _bytes(tensors: list[tf.Tensor]) -> tf.Tensor:
    return sum(tf.cast(tf.size(tensor), tf.float64) * tensor.dtype.size for tensor in tensors)
