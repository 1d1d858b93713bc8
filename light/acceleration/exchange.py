"""Joins the gradients of all workers into that of one batch with all their rows."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import horovod.tensorflow as hvd
import keras
import tensorflow as tf


class Packed(NamedTuple):
    """A worker's gradients, times its number of rows, in as few messages as can hold them."""

    dense: tf.Tensor  # all dense gradients, then the number of rows
    sizes: tf.Tensor  # [1, tables], each one's number of ids
    ids: tf.Tensor
    values: tf.Tensor


class Exchange:
    """For gradients like these, of these variables."""

    def __init__(self, gradients: Sequence[Any], variables: Sequence[keras.Variable]) -> None:
        self._variables = list(variables)
        self._id_shapes = {
            index: tuple(each.indices.shape[1:])
            for index, each in enumerate(gradients)
            if isinstance(each, tf.IndexedSlices)
        }
        used = [index for index, each in enumerate(gradients) if each is not None]
        self._dense = [index for index in used if index not in self._id_shapes]
        self._dense_sizes = [math.prod(variables[index].shape) for index in self._dense]
        self._dtype = tf.float64 if any(v.dtype == "float64" for v in variables) else tf.float32

    def pack(self, gradients: Sequence[Any], rows: tf.Tensor) -> Packed:
        rows, tables = tf.cast(rows, self._dtype), [gradients[i] for i in self._id_shapes]
        return Packed(
            _flat([*(gradients[index] for index in self._dense), 1], self._dtype) * rows,
            _flat([tf.shape(each.indices)[0] for each in tables], tf.int64)[None],
            _flat([each.indices for each in tables], tf.int64),
            _flat([each.values for each in tables], self._dtype) * rows,
        )

    def nothing(self) -> Packed:
        """What a worker brings when its rows have run out."""
        dense = tf.zeros([sum(self._dense_sizes) + 1], self._dtype)
        sizes = tf.zeros([1, len(self._id_shapes)], tf.int64)
        return Packed(dense, sizes, tf.zeros([0], tf.int64), tf.zeros([0], self._dtype))

    def join(self, own: Packed, stops: tf.Tensor) -> tuple[list[Any], tf.Tensor, tf.Tensor]:
        """The gradients, the number of rows and that of workers who stop, the same on all."""
        summands = _flat([own.dense, stops], self._dtype)
        total = hvd.allreduce(summands, op=hvd.Sum, name="keras_dense", ignore_name_scope=True)
        *dense, rows, stops = tf.split(total, [*self._dense_sizes, 1, 1])
        gradients: list[Any] = [None] * len(self._variables)
        for index, flat in zip(self._dense, dense, strict=True):
            gradients[index] = self._mean(flat, rows, index, self._variables[index].shape)
        if not self._id_shapes:
            return gradients, rows[0], stops[0]

        sizes, ids, values = (
            hvd.allgather(getattr(own, name), name=f"keras_{name}", ignore_name_scope=True)
            for name in ("sizes", "ids", "values")
        )
        shapes = [tuple(self._variables[index].shape) for index in self._id_shapes]
        ids = _by_table(ids, sizes * [math.prod(each) for each in self._id_shapes.values()])
        values = _by_table(values, sizes * [math.prod(shape[1:]) for shape in shapes])
        for table, (index, id_shape) in enumerate(self._id_shapes.items()):
            gradients[index] = tf.IndexedSlices(
                self._mean(values[table], rows, index, [-1, *shapes[table][1:]]),
                tf.reshape(ids[table], [-1, *id_shape]),
                tf.constant(shapes[table], tf.int64),
            )
        return gradients, rows[0], stops[0]

    def _mean(self, sums: tf.Tensor, rows: tf.Tensor, index: int, shape: Any) -> tf.Tensor:
        return tf.reshape(tf.cast(sums * (1 / rows[0]), self._variables[index].dtype), shape)


def _flat(tensors: Sequence[Any], dtype: tf.DType) -> tf.Tensor:
    flat = [tf.reshape(tf.cast(each, dtype), [-1]) for each in tensors]
    return tf.concat(flat, 0) if flat else tf.zeros([0], dtype)


def _by_table(joined: tf.Tensor, sizes: tf.Tensor) -> list[tf.Tensor]:
    """`sizes` is [workers, tables]."""
    tables = sizes.shape[1]
    pieces = tf.split(joined, tf.reshape(sizes, [-1]), num=hvd.size() * tables)
    return [tf.concat(pieces[table::tables], 0) for table in range(tables)]
