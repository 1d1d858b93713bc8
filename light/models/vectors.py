"""A vector for each feature, as the user's network gets them."""

from typing import Any

import keras
import tensorflow as tf

from light.models.architecture import MID_GROUPS, Architecture, Feature
from light.models.behaviours import Behaviours
from light.models.encoder import Batch
from light.models.inputs import Inputs
from light.ops import segments

_SPREAD = 0.05  # of first weights, as in Keras's Embedding


class FeatureVectors(keras.layers.Layer):
    """Makes every feature `dim` wide, so that a network can stack them as well as join them.

    Rows start at zero, where neither a product of two nor a ReLU would pass a gradient to them. So
    each table has a learnt vector, its origin, that is added to all its rows.
    """

    def __init__(self, architecture: Architecture, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.architecture, features = architecture, architecture.group(*MID_GROUPS)
        owners = architecture.owners()
        tables = list(dict.fromkeys(owners[f.name].name for f in features if f.name in owners))
        self._tables = {
            name: tables.index(o.name) for name, o in owners.items() if o.name in tables
        }
        self.origins = self._weight("origins", len(tables))
        # For each number, a vector for its scaled value, one for its flag, and one for neither.
        self.numbers = self._weight("numbers", sum(f.kind == "number" for f in features), 3)
        self.built = True

    def hidden(self, inputs: Inputs, splits: tf.Tensor) -> dict[str, tf.Tensor]:
        """By feature, in their order, [rows, dim]. The history counts as its short part's mean."""
        architecture, requests = self.architecture, segments.owners(splits)
        history, columns = architecture.group("history"), dict(inputs)
        short = Behaviours.latest(history, inputs, architecture.short) if history else None
        if short:
            for name, values in short.columns.items():
                columns[name] = tf.RaggedTensor.from_row_splits(
                    values, short.splits, validate=False
                )
        found = self._of_numbers(inputs, short, requests)
        found |= self._of_ids(inputs, _ids(architecture.group("ad"), columns), None)
        shared = _ids(architecture.group("user", "context", "history"), columns)
        found |= self._of_ids(inputs, shared, requests)
        vectors: dict[str, tf.Tensor] = {}
        for feature in architecture.group(*MID_GROUPS):
            name, vector = feature.view_of or feature.name, found[feature.name]
            vectors[name] = vectors[name] + vector if name in vectors else vector
        return vectors

    def origin(self, name: str) -> tf.Tensor:
        """[dim], of this feature's table. Zeros if the network sees none of its ids."""
        if name not in self._tables:
            return tf.zeros([self.architecture.dim])
        return self.origins.value[self._tables[name]]

    def _of_ids(self, inputs: Inputs, ids: Batch, requests: tf.Tensor | None) -> dict[str, Any]:
        vectors: dict[str, tf.Tensor] = {}
        for names, joined in inputs.embeddings(ids):
            origins = tf.gather(self.origins.value, [self._tables[name] for name in names])
            joined = tf.nn.bias_add(joined, tf.reshape(origins, [-1]))
            joined = joined if requests is None else tf.gather(joined, requests)
            vectors |= zip(names, tf.split(joined, len(names), axis=1), strict=True)
        return vectors

    def _of_numbers(
        self, inputs: Inputs, short: Behaviours | None, requests: tf.Tensor
    ) -> dict[str, tf.Tensor]:
        names, parts = [], []
        for group in MID_GROUPS:
            if not (own := [f.name for f in self.architecture.group(group) if f.kind == "number"]):
                continue
            if short and group == "history":
                scaled, lists = inputs.scaled(group, short.columns), segments.owners(short.splits)
                scaled = tf.math.unsorted_segment_mean(scaled, lists, tf.size(short.splits) - 1)
            else:
                scaled = inputs.scaled(group, inputs)
            scaled = scaled if group == "ad" else tf.gather(scaled, requests)
            parts.append(tf.reshape(scaled, [-1, 2, len(own)]))
            names += own
        if not names:
            return {}
        factors = tf.pad(tf.concat(parts, axis=2), [[0, 0], [0, 1], [0, 0]], constant_values=1)
        vectors = tf.matmul(tf.transpose(factors, [2, 0, 1]), self.numbers.value)
        return dict(zip(names, tf.unstack(vectors), strict=True))

    def _weight(self, name: str, *sizes: int) -> Any:
        if not sizes[0]:
            return None
        start = keras.initializers.RandomUniform(-_SPREAD, _SPREAD)
        return self.add_weight((*sizes, self.architecture.dim), start, name=name)


def _ids(features: list[Feature], columns: Batch) -> Batch:
    return {f.name: columns[f.name] for f in features if f.kind != "number"}
