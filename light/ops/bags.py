"""Columns of ids, as lookups and updates take them."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import tensorflow as tf

from light.ops import segments

# Dropout compares a 16-bit hash of the table row and the seed with a threshold.
# csrc/tables/bags.h holds the same rule.
_DROPOUT_RANGE = 1 << 16
_DROPOUT_FACTOR = 0x5BD1E995


Ids: TypeAlias = tf.Tensor | tf.RaggedTensor


def dropout_threshold(share: float) -> int:
    return round(share * _DROPOUT_RANGE)


def flat(ids: Ids) -> tf.Tensor:
    return ids.values if isinstance(ids, tf.RaggedTensor) else ids


def like(ids: Ids, values: tf.Tensor) -> Ids:
    """Other values in the lists of `ids`."""
    if isinstance(ids, tf.RaggedTensor):
        return tf.RaggedTensor.from_row_splits(values, ids.row_splits, validate=False)
    return values


class Bags(NamedTuple):
    """A bag of ids for each example, and the part of a table that the ids count from.

    `ids` is int64: [examples], [examples, length] or ragged. Negative ids are left out.
    """

    ids: Ids
    buckets: int
    offset: int = 0
    dropout: float = 0.0
    """The share of the table's rows that count as zero, and get no gradient, under one seed."""

    @property
    def threshold(self) -> int:
        return dropout_threshold(self.dropout)


class Entries(NamedTuple):
    """The ids that count in some columns, for the stock forms. Each field is [ids]."""

    rows: tf.Tensor
    places: tf.Tensor  # of each one's vector, in a lookup's output seen as [-1, dim]
    shares: tf.Tensor  # of its bag's mean

    @classmethod
    def of(cls, columns: Sequence[Bags], summed: bool, seed: tf.Tensor) -> "Entries":
        def each(values: list[int]) -> tf.Tensor:
            return tf.gather(tf.constant(values, tf.int64), bags % len(columns))

        ids, bags = _flatten(columns)
        present = tf.reshape(tf.where(ids >= 0), [-1])
        ids, bags = tf.gather(ids, present), tf.gather(bags, present)
        ones = tf.ones_like(ids, tf.float32)
        sizes = tf.math.unsorted_segment_sum(ones, bags, examples(columns) * len(columns))
        buckets = each([column.buckets for column in columns])
        rows = table_rows(ids, buckets, each([column.offset for column in columns]))
        entries = cls(rows, bags // len(columns) if summed else bags, 1 / tf.gather(sizes, bags))
        if not any(thresholds := [column.threshold for column in columns]):
            return entries
        kept = tf.reshape(tf.where(_dropout_hash(rows, seed) >= each(thresholds)), [-1])
        return cls(*(tf.gather(field, kept) for field in entries))


def table_rows(ids: tf.Tensor, buckets: Any, offsets: Any) -> tf.Tensor:
    """An id past the last bucket becomes a row that no table has, not another column's."""
    return tf.where(ids < buckets, ids + offsets, tf.int64.max)


def examples(columns: Sequence[Bags]) -> tf.Tensor:
    """How many examples the columns have."""
    ids = columns[0].ids
    return ids.nrows(tf.int64) if isinstance(ids, tf.RaggedTensor) else tf.shape(ids, tf.int64)[0]


def starts(columns: int, summed: bool, dim: int) -> list[int]:
    """Where each column's vector starts in a row of a lookup's output."""
    return [0 if summed else index * dim for index in range(columns)]


def id_arguments(columns: Sequence[Ids]) -> dict[str, Any]:
    """The columns as the fused kernels take them. Any scalar stands for "no row splits"."""
    none = tf.constant(0, tf.int64)
    return {
        "ids": list(map(flat, columns)),
        "splits": [
            tf.cast(x.row_splits, tf.int64) if isinstance(x, tf.RaggedTensor) else none
            for x in columns
        ],
    }


def part_arguments(columns: Sequence[Bags], seed: tf.Tensor) -> dict[str, Any]:
    """The same, with each column's part of a table."""
    return id_arguments([bags.ids for bags in columns]) | {
        "seed": seed,
        "buckets": [bags.buckets for bags in columns],
        "offsets": [bags.offset for bags in columns],
        "thresholds": [bags.threshold for bags in columns],
    }


def _flatten(columns: Sequence[Bags]) -> tuple[tf.Tensor, tf.Tensor]:
    """All ids, and each one's bag: its example times the number of columns, plus its column."""
    firsts = tf.range(examples(columns)) * len(columns)
    ids, bags = [], []
    # Columns of single ids go together, so that their number does not add to that of the ops.
    if singles := [index for index, column in enumerate(columns) if column.ids.shape.rank == 1]:
        ids.append(tf.stack([columns[index].ids for index in singles], axis=1))
        bags.append(firsts[:, None] + singles)
    for index, column in enumerate(columns):
        if isinstance(column.ids, tf.RaggedTensor):
            ids.append(column.ids.values)
            bags.append(tf.gather(firsts + index, segments.owners(column.ids.row_splits)))
        elif index not in singles:
            ids.append(column.ids)
            bags.append(firsts[:, None] + index + tf.zeros_like(column.ids))
    flat_ids, flat_bags = ([tf.reshape(part, [-1]) for part in parts] for parts in (ids, bags))
    return tf.concat(flat_ids, 0), tf.concat(flat_bags, 0)


def _dropout_hash(rows: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    bits, low = tf.bitwise, 0xFFFFFFFF
    mixed = bits.bitwise_and(rows * _DROPOUT_FACTOR + seed, low)
    mixed = bits.bitwise_xor(mixed, bits.right_shift(mixed, 15))
    return bits.right_shift(bits.bitwise_and(mixed * _DROPOUT_FACTOR, low), 16)
