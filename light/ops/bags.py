"""Columns of ids, as lookups and updates take them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from light.ops import segments

# Dropout compares a 16-bit hash of the table row and the seed with a threshold.
# csrc/core/bags.cc holds the same rule.
_DROPOUT_RANGE = 1 << 16
_DROPOUT_FACTOR = 0x5BD1E995


class Bags(NamedTuple):
    """A bag of ids for each example, and the part of a table that the ids count from.

    `ids` is int64: [examples], [examples, length] or ragged. Negative ids are left out.
    """

    ids: tf.Tensor | tf.RaggedTensor
    buckets: int
    offset: int = 0
    dropout: float = 0.0
    """The share of the table's rows that count as zero, and get no gradient, under one seed."""

    @property
    def threshold(self) -> int:
        return round(self.dropout * _DROPOUT_RANGE)

    def entries(self, seed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """For each id that counts: its table row, its example, and its share of the bag's mean."""
        if isinstance(self.ids, tf.RaggedTensor):
            ids, examples = self.ids.values, segments.owners(self.ids.row_splits)
            present = tf.where(ids >= 0)[:, 0]
            ids, examples = tf.gather(ids, present), tf.gather(examples, present)
        else:
            present = tf.where(self.ids >= 0)
            ids, examples = tf.gather_nd(self.ids, present), present[:, 0]
        sizes = tf.math.unsorted_segment_sum(tf.ones_like(ids, tf.float32), examples, self.count())
        rows, shares = self.rows(ids), 1 / tf.gather(sizes, examples)
        if not self.threshold:
            return rows, examples, shares
        kept = tf.where(self.kept(rows, seed))[:, 0]
        return tf.gather(rows, kept), tf.gather(examples, kept), tf.gather(shares, kept)

    def count(self) -> tf.Tensor:
        """The number of examples."""
        if isinstance(self.ids, tf.RaggedTensor):
            return tf.size(self.ids.row_splits) - 1
        return tf.shape(self.ids)[0]

    def rows(self, ids: tf.Tensor) -> tf.Tensor:
        """An id past the last bucket becomes a row that no table has, not another column's."""
        return tf.where(ids < self.buckets, ids + self.offset, tf.int64.max)

    def kept(self, rows: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        bits, low = tf.bitwise, 0xFFFFFFFF
        mixed = bits.bitwise_and(rows * _DROPOUT_FACTOR + seed, low)
        mixed = bits.bitwise_xor(mixed, bits.right_shift(mixed, 15))
        mixed = bits.bitwise_and(mixed * _DROPOUT_FACTOR, low)
        return bits.right_shift(mixed, 16) >= self.threshold


def starts(columns: Sequence[Bags], summed: bool, dim: int) -> list[int]:
    """Where each column's vector starts in a row of a lookup's output."""
    return [0 if summed else index * dim for index in range(len(columns))]


def kernel_arguments(columns: Sequence[Bags], seed: tf.Tensor) -> dict[str, Any]:
    """The columns as the fused kernels take them. Any scalar stands for "no row splits"."""
    ids = [bags.ids for bags in columns]
    return {
        "ids": [x.values if isinstance(x, tf.RaggedTensor) else x for x in ids],
        "splits": [
            tf.cast(x.row_splits, tf.int64) if isinstance(x, tf.RaggedTensor) else seed for x in ids
        ],
        "seed": seed,
        "buckets": [bags.buckets for bags in columns],
        "offsets": [bags.offset for bags in columns],
        "thresholds": [bags.threshold for bags in columns],
    }
