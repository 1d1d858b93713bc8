"""Merges a table's gradient by row, and updates only the rows that a batch used."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from light.ops.bags import Bags, Entries, part_arguments, starts
from light.ops.forms import Form
from light.ops.library import kernels


class Upstream(NamedTuple):
    """The columns of one lookup, and the gradient of its output."""

    columns: Sequence[Bags]
    summed: bool
    gradient: tf.Tensor


class TableGradient(NamedTuple):
    """A table's gradient, left in the form that it has at the lookups' outputs."""

    dim: int
    parts: Sequence[Upstream]
    seed: tf.Tensor

    @classmethod
    def of_rows(cls, table: tf.Variable, rows: tf.Tensor, values: tf.Tensor) -> "TableGradient":
        """From `values`, [n, dim], for the table's `rows`, [n], which may repeat."""
        part = Upstream([Bags(tf.cast(rows, tf.int64), table.shape[0])], False, values)
        return cls(table.shape[1], [part], tf.constant(0, tf.int64))

    def merged(self, form: Form) -> tuple[tf.Tensor, tf.Tensor]:
        """The distinct rows, [n], and each one's gradient, [n, dim]."""
        if form.fused:
            sums, rows = kernels.light_merge_rows(**self.kernel_arguments())
            return rows, sums
        all_rows, values = [], []
        for columns, summed, gradient in self.parts:
            rows, places, shares = Entries.of(columns, summed, self.seed)
            all_rows.append(rows)
            values.append(tf.gather(tf.reshape(gradient, [-1, self.dim]), places) * shares[:, None])
        rows, places = tf.unique(tf.concat(all_rows, 0))
        return rows, tf.math.unsorted_segment_sum(tf.concat(values, 0), places, tf.size(rows))

    def kernel_arguments(self) -> dict[str, Any]:
        parts = self.parts
        return part_arguments([bags for part in parts for bags in part.columns], self.seed) | {
            "gradients": [part.gradient for part in parts],
            "sources": [index for index, part in enumerate(parts) for _ in part.columns],
            "starts": [
                at for part in parts for at in starts(len(part.columns), part.summed, self.dim)
            ],
            "dim": self.dim,
        }


class Update(NamedTuple):
    """The settings of one step of SGD, Adagrad or Adam, on gradients times `scale`."""

    scale: tf.Tensor
    rate: tf.Tensor
    """For Adam it includes the bias correction."""
    epsilon: float
    beta1: float
    beta2: float
    floor: float = 0.0
    """Added to the squares under the root, where `epsilon` is added after it."""
    decay: tf.Tensor = 0.0
    """The share of a weight that it loses before the step."""


def update_rows(
    variables: Sequence[tf.Variable], gradient: TableGradient, update: Update, form: Form
) -> None:
    """`variables` are a table, the squares of its gradients, and for Adam their means.

    The stock form takes neither a floor nor a decay.
    """
    if form.fused:
        handles = [variable.handle for variable in variables]
        arguments = gradient.kernel_arguments()
        kernels.light_update_rows(**arguments, variables=handles, settings=tf.stack(update))
        return
    (table, squares, *adam), (rows, values) = variables, gradient.merged(form)
    scale, rate, epsilon, beta1, beta2, *_ = update
    values *= scale
    if not adam:
        tf.raw_ops.ResourceSparseApplyAdagradV2(
            var=table.handle,
            accum=squares.handle,
            lr=rate,
            epsilon=epsilon,
            grad=values,
            indices=rows,
        )
        return
    (means,) = adam
    mean = beta1 * tf.gather(means, rows) + (1 - beta1) * values
    square = beta2 * tf.gather(squares, rows) + (1 - beta2) * tf.square(values)
    means.scatter_update(tf.IndexedSlices(mean, rows))
    squares.scatter_update(tf.IndexedSlices(square, rows))
    table.scatter_sub(tf.IndexedSlices(rate * mean / (tf.sqrt(square) + epsilon), rows))
