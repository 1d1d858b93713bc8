"""Merges a table's gradient by row, and updates only the rows that a batch used."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from light.ops.bags import Bags, Entries, kernel_arguments, starts
from light.ops.forms import fused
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

    def merged(self) -> tuple[tf.Tensor, tf.Tensor]:
        """The distinct rows, [n], and each one's gradient, [n, dim]."""
        if fused():
            return tuple(kernels.light_merge_rows(**self.kernel_arguments()))
        all_rows, values = [], []
        for columns, summed, gradient in self.parts:
            rows, places, shares = Entries.of(columns, summed, self.seed)
            all_rows.append(rows)
            values.append(tf.gather(tf.reshape(gradient, [-1, self.dim]), places) * shares[:, None])
        rows, places = tf.unique(tf.concat(all_rows, 0))
        return rows, tf.math.unsorted_segment_sum(tf.concat(values, 0), places, tf.size(rows))

    def kernel_arguments(self) -> dict[str, Any]:
        parts = self.parts
        return kernel_arguments([bags for part in parts for bags in part.columns], self.seed) | {
            "gradients": [part.gradient for part in parts],
            "sources": [index for index, part in enumerate(parts) for _ in part.columns],
            "starts": [at for part in parts for at in starts(part.columns, part.summed, self.dim)],
            "dim": self.dim,
        }


def adagrad(
    table: tf.Variable,
    squares: tf.Variable,
    gradient: TableGradient,
    *,
    scale: tf.Tensor,
    rate: tf.Tensor,
    epsilon: float,
) -> None:
    """With g = scale * gradient: squares += g²; table -= rate * g / (sqrt(squares) + epsilon)."""
    if fused():
        return _fused([table, squares], gradient, [scale, rate, epsilon, 0.0, 0.0])
    rows, values = gradient.merged()
    tf.raw_ops.ResourceSparseApplyAdagradV2(
        var=table.handle,
        accum=squares.handle,
        lr=rate,
        epsilon=epsilon,
        grad=values * scale,
        indices=rows,
    )


def lazy_adam(
    table: tf.Variable,
    means: tf.Variable,
    squares: tf.Variable,
    gradient: TableGradient,
    *,
    scale: tf.Tensor,
    rate: tf.Tensor,
    epsilon: float,
    betas: tuple[float, float],
) -> None:
    """Adam on the rows that have a gradient. `rate` includes the bias correction."""
    if fused():
        return _fused([table, squares, means], gradient, [scale, rate, epsilon, *betas])
    rows, values = gradient.merged()
    values *= scale
    mean = betas[0] * tf.gather(means, rows) + (1 - betas[0]) * values
    square = betas[1] * tf.gather(squares, rows) + (1 - betas[1]) * tf.square(values)
    means.scatter_update(tf.IndexedSlices(mean, rows))
    squares.scatter_update(tf.IndexedSlices(square, rows))
    table.scatter_sub(tf.IndexedSlices(rate * mean / (tf.sqrt(square) + epsilon), rows))


def _fused(variables: list[tf.Variable], gradient: TableGradient, settings: list[Any]) -> None:
    kernels.light_update_rows(
        **gradient.kernel_arguments(),
        variables=[variable.handle for variable in variables],
        settings=tf.stack(settings),
    )
