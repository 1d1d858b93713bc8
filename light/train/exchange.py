"""Adds up the gradients of all workers, inside the step's graph."""

from typing import NamedTuple

import horovod.tensorflow as hvd
import tensorflow as tf

from light.ops.update import TableGradient
from light.train.optimizer import Optimizer
from light.train.step import Gradients


class Exchanged(NamedTuple):
    """`gradients` and `signals` are the same on all workers, bit for bit."""

    gradients: Gradients
    signals: tf.Tensor
    seconds: tf.Tensor  # from when this worker was ready, so waiting for the slowest is in it
    bytes: tf.Tensor  # that this worker received; it sent about as many


def exchange(optimizer: Optimizer, own: Gradients, signals: tf.Tensor) -> Exchanged:
    """One allreduce for all that is dense, and for each table an allgather of its merged rows.

    `signals`, float32 [n], are added up along the way, so that agreeing costs no further message.
    """
    summands = [*own.dense, own.loss, own.weight, own.rows, signals]
    flat = tf.concat([tf.reshape(summand, [-1]) for summand in summands], 0)
    own_rows = [_merged(gradient, signals) for gradient in own.tables]
    with tf.control_dependencies([flat, *tf.nest.flatten(own_rows)]):
        started = tf.timestamp()
    # Horovod pairs operations by name, and a worker with no batch takes part from another graph.
    with tf.control_dependencies([started]):
        total = hvd.allreduce(flat, op=hvd.Sum, name="dense", ignore_name_scope=True)
        all_rows = [
            (_gather(rows, f"rows_{index}"), _gather(values, f"values_{index}"))
            for index, (rows, values) in enumerate(own_rows)
        ]
    with tf.control_dependencies([total, *tf.nest.flatten(all_rows)]):
        seconds = tf.timestamp() - started

    pieces = tf.split(total, [summand.shape.num_elements() for summand in summands])
    *dense, loss, weight, rows, signals = map(tf.reshape, pieces, (s.shape for s in summands))
    tables = [
        TableGradient.of_rows(table, *pair)
        for table, pair in zip(optimizer.tables, all_rows, strict=True)
    ]
    ring = 2 * (hvd.size() - 1) / hvd.size() * _bytes([flat])
    received = ring + _bytes(tf.nest.flatten(all_rows)) - _bytes(tf.nest.flatten(own_rows))
    return Exchanged(Gradients(dense, tables, loss, weight, rows), signals, seconds, received)


def no_gradients(optimizer: Optimizer) -> Gradients:
    """What a worker brings when its rows have run out."""
    zero = tf.zeros([])
    dense = [tf.zeros(weight.shape) for weight in optimizer.dense]
    tables = [TableGradient(table.shape[1], [], zero) for table in optimizer.tables]
    return Gradients(dense, tables, zero, zero, zero)


def _merged(gradient: TableGradient, signals: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    if gradient.parts:
        return gradient.merged()
    # Grappler would fold the allgather of a constant away, and leave the other workers waiting.
    none = tf.minimum(tf.cast(signals[0], tf.int32), 0)
    return tf.zeros([none], tf.int64), tf.zeros([none, gradient.dim])


def _gather(tensor: tf.Tensor, name: str) -> tf.Tensor:
    return hvd.allgather(tensor, name=name, ignore_name_scope=True)


def _bytes(tensors: list[tf.Tensor]) -> tf.Tensor:
    return sum(tf.cast(tf.size(tensor), tf.float64) * tensor.dtype.size for tensor in tensors)
