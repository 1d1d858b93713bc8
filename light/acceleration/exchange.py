"""Joins the gradients of all workers into that of one batch with all their rows."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import horovod.tensorflow as hvd
import tensorflow as tf

from light.acceleration.step import Step
from light.ops.gather import Column, Mode, paired, spread


class Packed(NamedTuple):
    """A worker's gradients, times its number of rows, in as few messages as can hold them."""

    dense: tf.Tensor  # all dense gradients, then the number of rows
    sizes: tf.Tensor  # [1, tables, 3], of each one's ids, weights and values
    ids: tf.Tensor
    floats: tf.Tensor  # each table's weights, then its values


class Exchange:
    """For gradients like these, of the step's trainable weights."""

    def __init__(self, gradients: Sequence[Any], step: Step) -> None:
        self._variables, self._step = step.model.trainable_weights, step
        self._id_shapes = {
            index: tuple(each.indices.shape[1:])
            for index, each in enumerate(gradients)
            if isinstance(each, tf.IndexedSlices)
        }
        used = [index for index, each in enumerate(gradients) if each is not None]
        self._dense = [index for index in used if index not in self._id_shapes]
        self._dense_sizes = [math.prod(self._variables[index].shape) for index in self._dense]
        is_wide = any(each.dtype == "float64" for each in self._variables)
        self._dtype = tf.float64 if is_wide else tf.float32

    def pack(self, gradients: Sequence[Any], rows: tf.Tensor) -> Packed:
        rows = tf.cast(rows, self._dtype)
        tables = [self._pieces(index, gradients[index], rows) for index in self._id_shapes]
        sizes = _flat([tf.size(piece) for pieces in tables for piece in pieces], tf.int64)
        return Packed(
            _flat([*(gradients[index] for index in self._dense), 1], self._dtype) * rows,
            tf.reshape(sizes, [1, len(tables), 3]),
            _flat([ids for ids, *_ in tables], tf.int64),
            _flat([piece for _, *floats in tables for piece in floats], self._dtype),
        )

    def nothing(self) -> Packed:
        """What a worker brings when its rows have run out."""
        dense = tf.zeros([sum(self._dense_sizes) + 1], self._dtype)
        sizes = tf.zeros([1, len(self._id_shapes), 3], tf.int64)
        return Packed(dense, sizes, tf.zeros([0], tf.int64), tf.zeros([0], self._dtype))

    def join(
        self, own: Packed, stops: tf.Tensor
    ) -> tuple[Callable[[], list[Any]], tf.Tensor, tf.Tensor]:
        """What makes the gradients, the number of rows, and that of workers who stop."""
        summands = _flat([own.dense, stops], self._dtype)
        total = hvd.allreduce(summands, op=hvd.Sum, name="keras_dense", ignore_name_scope=True)
        *dense, rows, stops = tf.split(total, [*self._dense_sizes, 1, 1])
        gathered = [
            hvd.allgather(getattr(own, name), name=f"keras_{name}", ignore_name_scope=True)
            for name in (Packed._fields[1:] if self._id_shapes else ())
        ]

        def gradients() -> list[Any]:
            scale = 1 / rows[0]
            found = dict(self._tables(scale, *gathered)) if gathered else {}
            for index, sums in zip(self._dense, dense, strict=True):
                variable = self._variables[index]
                found[index] = tf.reshape(tf.cast(sums * scale, variable.dtype), variable.shape)
            return [found.get(index) for index in range(len(self._variables))]

        return gradients, rows[0], stops[0]

    def _is_paired(self, index: int) -> bool:
        """Otherwise it has no weights, and a vector for each id."""
        plain = self._step.form.fused and self._dtype == tf.float32 and not self._id_shapes[index]
        return plain and (self._variables[index].ndim, self._variables[index].dtype) == (
            2,
            "float32",
        )

    def _pieces(self, index: int, gradient: tf.IndexedSlices, rows: tf.Tensor) -> list[tf.Tensor]:
        if not self._is_paired(index):
            return [gradient.indices, tf.zeros([0]), tf.cast(gradient.values, self._dtype) * rows]
        column = paired(gradient, self._variables[index].shape, keeps_zeros=self._step.lazy)
        return [column.ids, column.weights * rows, column.matrix]

    def _tables(
        self, scale: tf.Tensor, sizes: tf.Tensor, ids: tf.Tensor, floats: tf.Tensor
    ) -> Iterator[tuple[int, tf.IndexedSlices]]:
        count = len(self._id_shapes)
        ids = tf.split(ids, tf.reshape(sizes[..., 0], [-1]), num=hvd.size() * count)
        floats = tf.split(floats, tf.reshape(sizes[..., 1:], [-1]), num=2 * len(ids))
        for table, (index, id_shape) in enumerate(self._id_shapes.items()):
            shape, dtype = self._variables[index].shape, self._variables[index].dtype
            own_ids = ids[table::count]
            weights, values = (floats[2 * table + part :: 2 * count] for part in range(2))
            if self._is_paired(index):
                matrices = [tf.reshape(each, [-1, shape[1]]) for each in values]
                columns = [
                    Column(matrix, shape[1], Mode.PAIRED, tf.reshape(pairs, [-1, 2]), own * scale)
                    for matrix, pairs, own in zip(matrices, own_ids, weights, strict=True)
                ]
                yield index, spread(columns, shape)
                continue
            joined = tf.reshape(tf.cast(tf.concat(values, 0) * scale, dtype), [-1, *shape[1:]])
            rows = tf.reshape(tf.concat(own_ids, 0), [-1, *id_shape])
            yield index, tf.IndexedSlices(joined, rows, tf.constant(list(shape), tf.int64))


def _flat(tensors: Sequence[Any], dtype: tf.DType) -> tf.Tensor:
    flat = [tf.reshape(tf.cast(each, dtype), [-1]) for each in tensors]
    return tf.concat(flat, 0) if flat else tf.zeros([0], dtype)
