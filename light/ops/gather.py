"""Kernels that do what TensorFlow's gathers and Keras's optimizers do, for many tables at once."""

from collections.abc import Sequence
from enum import IntEnum
from itertools import accumulate
from typing import Any, NamedTuple

import tensorflow as tf

from light.ops.library import kernels
from light.ops.update import Update

_LAYOUT = ("modes", "wraps", "starts", "widths")


class Mode(IntEnum):
    WHOLE = 0
    """No ids: the matrix is taken as it is."""
    EACH = 1
    """A vector for each id."""
    SUMMED = 2
    """One for the ids along the last axis."""
    PAIRED = 3
    """In a gradient: ids are [n, 2], each an id and the number of its vector."""


class Column(NamedTuple):
    """Vectors that take `width` floats of each row of a matrix, from `start` on."""

    matrix: tf.Tensor
    """The table in a gather, and otherwise the gradient that they lie in."""
    width: int = 0
    mode: Mode = Mode.WHOLE
    ids: tf.Tensor | None = None
    weights: tf.Tensor | None = None
    """One for each id."""
    wraps: bool = False
    """Whether a negative id counts from the table's end."""
    start: int = 0
    name: str = ""
    """The table's, for an error."""


def gather(columns: Sequence[Column]) -> tf.Tensor:
    """The columns' vectors side by side. A table's gradient has a row for each id, as in stock."""
    *starts, width = accumulate((column.width for column in columns), initial=0)
    placed = [column._replace(start=at) for column, at in zip(columns, starts, strict=True)]
    names = [column.name for column in columns]
    return kernels.light_gather(**_arguments(placed), names=names, width=width)


def apply_gradients(
    variables: Sequence[Sequence[tf.Variable]], gradients: Sequence[Any], update: Update
) -> None:
    """Each of `variables` is weights with their state: none for SGD, squares, or squares and means.

    A gradient is dense, or `tf.IndexedSlices`. Then only its rows change.
    """
    owned = [(owner, column) for owner, each in enumerate(gradients) for column in _columns(each)]
    kernels.light_apply_gradients(
        **_arguments([column for _, column in owned]),
        variables=[variable.handle for own in variables for variable in own],
        settings=tf.stack(update),
        arrays=len(variables[0]),
        owners=[owner for owner, _ in owned],
    )


def assign_rows(
    tables: Sequence[tf.Variable], rows: tf.Tensor, values: Sequence[tf.Tensor]
) -> None:
    """For distinct rows. After `scatter_update`, TensorFlow would copy a table at every read."""
    overwrite = Update(1.0, rate=-1.0, epsilon=0.0, beta1=0.0, beta2=0.0, decay=1.0)
    slices = [tf.IndexedSlices(each, rows) for each in values]
    apply_gradients([[table] for table in tables], slices, overwrite)


def spread(columns: Sequence[Column], table: tf.TensorShape) -> tf.IndexedSlices:
    """The gradient of a table of this shape. `apply_gradients` works on the columns themselves."""
    shape = tf.constant(list(table), tf.int64)
    values, rows = kernels.light_spread(**_arguments(columns), table_shape=shape, dim=table[1])
    return tf.IndexedSlices(values, rows, shape)


def paired(gradient: tf.IndexedSlices, table: tf.TensorShape, keeps_zeros: bool) -> Column:
    """The gradient in its smallest form, in which a list's ids share one vector."""
    values, pairs, weights = kernels.light_pair(
        **_arguments(_columns(gradient)), table_shape=list(table), keeps_zeros=keeps_zeros
    )
    return Column(values, table[1], Mode.PAIRED, pairs, weights)


@tf.RegisterGradient("LightGather")
def _gradient(op: tf.Operation, upstream: tf.Tensor) -> list[Any]:
    upstream, gradients = tf.convert_to_tensor(upstream), []
    for column in _columns_of(op):
        if column.mode == Mode.WHOLE:
            gradients.append(tf.slice(upstream, [0, column.start], [-1, column.width]))
            continue
        gradients.append(spread([column._replace(matrix=upstream)], column.matrix.shape))
    return [None] * (2 * len(gradients)) + gradients


def _columns(gradient: Any) -> list[Column]:
    if not isinstance(gradient, tf.IndexedSlices):
        return [Column(gradient)]
    values, rows = gradient.values, gradient.indices
    return _before_spreading(values) or [Column(values, values.shape[1], Mode.EACH, rows)]


def _before_spreading(values: tf.Tensor) -> list[Column] | None:
    """Where a gather's gradient is still untouched, no tensor with a row for each id is made."""
    op = values.op if tf.is_symbolic_tensor(values) else None
    if op is None or op.graph is not tf.compat.v1.get_default_graph():
        return None
    if op.type == "LightSpread":
        return _columns_of(op)
    parts = [_before_spreading(each) for each in op.inputs[:-1]] if op.type == "ConcatV2" else []
    return [column for part in parts for column in part or ()] if all(parts) else None


def _columns_of(op: tf.Operation) -> list[Column]:
    count, layout = op.get_attr("N"), zip(*map(op.get_attr, _LAYOUT), strict=True)
    ids, weights, matrices = (op.inputs[n * count : (n + 1) * count] for n in range(3))
    return [
        Column(matrices[i], width, Mode(mode), ids[i], weights[i], bool(wraps), start)
        for i, (mode, wraps, start, width) in enumerate(layout)
    ]


def _arguments(columns: Sequence[Column]) -> dict[str, Any]:
    no_ids, no_weights = tf.constant(0), tf.constant(1.0)
    layouts = [(int(c.mode), int(c.wraps), c.start, c.width) for c in columns]
    return dict(zip(_LAYOUT, zip(*layouts, strict=True), strict=True)) | {
        "ids": [no_ids if c.ids is None else c.ids for c in columns],
        "weights": [no_weights if c.weights is None else c.weights for c in columns],
        "matrices": [column.matrix for column in columns],
    }
