"""A batch as a model's stages see it."""

from collections.abc import Iterable, Mapping, Sequence

import tensorflow as tf

from light.models.architecture import Feature, Group
from light.models.behaviours import Behaviours
from light.models.encoder import DISTANCE_BUCKETS, Batch, Encoder, distance_column
from light.ops.bags import Ids
from light.ops.forms import Form
from light.ops.lookup import Combine
from light.tables import Block, Source, Training
from light.tables.table import Columns


class Inputs(dict[str, tf.Tensor | tf.RaggedTensor]):
    """The batch's columns, with a block pulled from each table for its ids.

    It holds all the choices of one call of the model: the form of the ops, whether the call is
    for training, and `sources` that stand in for the encoder's tables.
    """

    def __init__(
        self,
        encoder: Encoder,
        batch: Batch,
        form: Form,
        training: Training | None = None,
        sources: Mapping[str, Source] | None = None,
    ) -> None:
        super().__init__(batch)
        self._encoder, self.architecture, self.form = encoder, encoder.architecture, form
        self.blocks: dict[str, Block] = {}
        self._block_names: dict[str, str] = {}  # by column
        for name, source in (sources or encoder.sources).items():
            ids = {column: batch[column] for column in source.columns if column in batch}
            if ids or name == "hashed":  # which also has the lists' distances
                self.blocks[name] = source.pull(ids, form, training)
                self._block_names |= dict.fromkeys(source.columns, name)
                self.update(self.blocks[name].ids)

    def parts(self, *groups: Group) -> list[tf.Tensor]:
        """The features of these groups, as up to a few [entries, width] tensors."""
        vectors = self._look_up(_ids(self.architecture.group(*groups), self), "concat")
        return vectors + [self.scaled(g, self) for g in groups if g in self._encoder.scalers]

    def embeddings(self, columns: Batch) -> list[tuple[list[str], tf.Tensor]]:
        """For each table, its columns' names and [entries, columns * dim]. Lists are pooled."""
        return [
            ([name for name, _ in own], block.lookup(own, "concat"))
            for block, own in self._by_block(list(columns.items()))
        ]

    def scaled(self, group: Group, columns: Batch) -> tf.Tensor:
        """The group's numbers and then their flags, [entries, 2 * numbers]."""
        return self._encoder.scalers[group](self._encoder.numbers(group, columns))

    def summed(self, features: Sequence[Feature], columns: Batch) -> tf.Tensor:
        """The sum of these features' embeddings, [entries, dim]."""
        return _total(self._look_up(_ids(features, columns), "sum"))

    def tokens(self, group: Group, behaviours: Behaviours) -> tf.Tensor:
        """A vector for each entry, [entries, dim]: the sum of its columns' and its distance's."""
        encoder, ids = self._encoder, _ids(self.architecture.group(group), behaviours.columns)
        distances = tf.minimum(behaviours.distances, len(DISTANCE_BUCKETS) - 1)
        ids.append((distance_column(group), tf.gather(DISTANCE_BUCKETS, distances)))
        tokens = _total(self._look_up(ids, "sum"))
        if group not in encoder.scalers:
            return tokens
        scaled = self.scaled(group, behaviours.columns)
        return encoder.projections[group]([scaled], onto=tokens, form=self.form)

    def keys_of(self, column: str, ids: tf.Tensor) -> tf.Tensor:
        """For some of a column's ids, numbers that mean the same in every call of the model."""
        return self.blocks[self._block_names[column]].keys(ids)

    def _look_up(self, ids: Columns, combine: Combine) -> list[tf.Tensor]:
        """A tensor for each table that has some of these columns."""
        return [block.lookup(own, combine) for block, own in self._by_block(ids)]

    def _by_block(self, ids: Columns) -> list[tuple[Block, Columns]]:
        return [
            (block, own)
            for name, block in self.blocks.items()
            if (own := [pair for pair in ids if self._block_names[pair[0]] == name])
        ]


def _ids(features: Iterable[Feature], columns: Batch) -> list[tuple[str, Ids]]:
    return [(f.name, columns[f.name]) for f in features if f.kind != "number"]


def _total(vectors: list[tf.Tensor]) -> tf.Tensor:
    return sum(vectors[1:], vectors[0])
