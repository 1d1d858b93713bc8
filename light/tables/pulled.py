"""A block of a keyed table's rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import tensorflow as tf

from light.ops.bags import Ids
from light.ops.forms import Form
from light.ops.lookup import Combine, block_lookup
from light.tables.table import Block, Columns


class KeyedGradient(NamedTuple):
    """That of one block, or of several workers' blocks in a row."""

    values: tf.Tensor  # [rows, dim]
    keys: tf.Tensor  # [rows]
    times: tf.Tensor  # [rows], that each key came in its batch
    sizes: tf.Tensor  # [blocks * tables], each table's share of the rows
    found: tf.Tensor = ()  # for one block, where its rows were, which spares a second search


@dataclass
class PulledBlock(Block):
    """Each id is a row of `weights`. One with no row is -1, so the model takes it for missing."""

    ids: Mapping[str, Ids]
    tables: Mapping[str, int]
    """Each column's."""
    form: Form
    weights: tf.Tensor
    """[rows, dim]. The first row is zero, and its key is -1."""
    row_keys: tf.Tensor
    times: tf.Tensor = None
    sizes: tf.Tensor = None
    found: tf.Tensor = None
    """Only a block that can be pushed has these three."""

    def __post_init__(self) -> None:
        self.watched = [self.weights]

    def lookup(self, columns: Columns, combine: Combine) -> tf.Tensor:
        tables = [self.tables[name] for name, _ in columns]
        return block_lookup(self.weights, [ids for _, ids in columns], tables, combine, self.form)

    def keys(self, ids: tf.Tensor) -> tf.Tensor:
        return tf.gather(self.row_keys, tf.maximum(ids, 0))

    def gradient(self, of_watched: Sequence[Any]) -> KeyedGradient:
        (values,) = of_watched
        values = tf.zeros_like(self.weights) if values is None else tf.convert_to_tensor(values)
        return KeyedGradient(values, self.row_keys, self.times, self.sizes, self.found)
