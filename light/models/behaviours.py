"""Parallel lists with one entry a behaviour, or an organic result."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import tensorflow as tf

from light.models.architecture import Feature
from light.ops import segments


class Behaviours(NamedTuple):
    """The entries of several lists, flat."""

    columns: dict[str, tf.Tensor]  # each [entries]
    splits: tf.Tensor  # [lists + 1]
    distances: tf.Tensor  # [entries], from the entry that matters most

    @classmethod
    def latest(
        cls, features: Sequence[Feature], batch: Mapping[str, tf.RaggedTensor], count: int
    ) -> "Behaviours":
        """The last `count` entries of each list, with their distance from its end."""
        whole = batch[features[0].name].row_splits
        if segments.is_one(whole):
            splits = tf.minimum(whole, count)
            columns = {f.name: batch[f.name].values[-count:] for f in features}
            return cls(columns, splits, tf.range(splits[1] - 1, -1, -1))
        splits = segments.from_lengths(tf.minimum(segments.lengths(whole), count))
        owners, index = segments.owners(splits), tf.range(splits[-1])
        kept = index + tf.gather(whole[1:] - splits[1:], owners)
        columns = {f.name: tf.gather(batch[f.name].values, kept) for f in features}
        return cls(columns, splits, tf.gather(splits[1:] - 1, owners) - index)

    @classmethod
    def ranked(
        cls, features: Sequence[Feature], batch: Mapping[str, tf.RaggedTensor]
    ) -> "Behaviours":
        """All entries, with their distance from the start of their list."""
        splits = batch[features[0].name].row_splits
        ranks = tf.range(splits[-1]) - tf.gather(splits, segments.owners(splits))
        return cls({f.name: batch[f.name].values for f in features}, splits, ranks)

    def take(self, entries: tf.Tensor, splits: tf.Tensor) -> "Behaviours":
        """New lists of the entries at these indices, which keep their distances."""
        columns = {name: tf.gather(values, entries) for name, values in self.columns.items()}
        return Behaviours(columns, splits, tf.gather(self.distances, entries))
