"""The weights that turn a batch's columns into vectors."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from light.errors import InputError
from light.models.architecture import Architecture, Feature, Group
from light.models.projection import Projection
from light.models.scaler import NumberScaler
from light.tables import HashedTable, KeyedConfig, KeyedTables, Part, Source, Table
from light.tables.keyed import ONLY_IN_JOBS

Batch = Mapping[str, tf.Tensor | tf.RaggedTensor]

LISTS: tuple[Group, ...] = ("history", "organic")
# Distances share an embedding in ranges that widen as they grow: 0, 1, 2, 3, 4-5, 6-7, 8-11...
_DISTANCE_RANGES = np.unique(np.ceil(np.sqrt(2) ** np.arange(25) - 1e-9))
DISTANCE_BUCKETS = np.searchsorted(_DISTANCE_RANGES, np.arange(4097), side="right")


def distance_column(group: Group) -> str:
    """The name under which the hashed table has the embeddings of a list's distances."""
    return f"light/{group}_distance"


class Encoder(keras.layers.Layer):
    """Has the tables of all id features, and the scaling of numbers.

    Rows start at zero. Id dropout makes training meet ids whose rows still are.
    """

    def __init__(self, architecture: Architecture, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.architecture = architecture
        self.tables: dict[str, Table] = {"hashed": self._hashed_table()}
        if keyed := self._keyed_tables():
            self.tables["keyed"] = keyed
        self.sources: dict[str, Source] = dict(self.tables)
        """Where a call finds rows: in the tables, unless an export's have taken their place."""
        numbered = [f.group for f in architecture.features if f.kind == "number"]
        self.scalers = {
            group: NumberScaler(numbered.count(group), name=f"{group}_scaler")
            for group in dict.fromkeys(numbered)
        }
        self.projections = {
            group: Projection(architecture.dim, residual=True, name=f"{group}_numbers")
            for group in LISTS
            if group in self.scalers
        }
        self.built = True

    def adapt(self, batches: Sequence[Batch]) -> None:
        """Fits the scaling of numbers to these batches."""
        for group, scaler in self.scalers.items():
            flat = [{k: getattr(v, "flat_values", v) for k, v in b.items()} for b in batches]
            scaler.adapt(np.concatenate([self.numbers(group, batch) for batch in flat]))

    def numbers(self, group: Group, batch: Batch) -> tf.Tensor:
        """The group's number columns, [entries, columns]."""
        numbers = [f for f in self.architecture.group(group) if f.kind == "number"]
        return tf.stack([batch[f.name] for f in numbers], axis=1)

    def refuse_keyed(self) -> None:
        """Keras knows only variables, and would leave a keyed table out without a word."""
        if "keyed" in self.tables:
            raise InputError(ONLY_IN_JOBS)

    def save_own_variables(self, store: Any) -> None:
        self.refuse_keyed()
        super().save_own_variables(store)

    def _hashed_table(self) -> HashedTable:
        owners = self.architecture.owners()
        sizes = {n: f.buckets for n, f in owners.items() if f.buckets and f.name == n}
        sizes |= dict.fromkeys(map(distance_column, LISTS), len(_DISTANCE_RANGES) + 1)
        *offsets, rows = np.cumsum([0, *sizes.values()]).tolist()
        parts = {name: Part(sizes[name], at) for name, at in zip(sizes, offsets, strict=True)}
        columns = {
            f.name: parts[owners[f.name].name]._replace(dropout=self._dropout(f))
            for f in self.architecture.features
            if f.name in owners and owners[f.name].buckets
        }
        shape = rows, self.architecture.dim
        self.table = self.add_weight(shape=shape, initializer="zeros", name="table", autocast=False)
        return HashedTable(self.table.value, parts | columns)

    def _keyed_tables(self) -> KeyedTables | None:
        owners = {n: f for n, f in self.architecture.owners().items() if not f.buckets}
        configs = {
            name: KeyedConfig(owner.min_count, owner.max_rows, self._dropout(owner))
            for name, owner in owners.items()
            if owner.name == name
        }
        columns = {name: owner.name for name, owner in owners.items()}
        return KeyedTables(configs, columns, self.architecture.dim) if configs else None

    def _dropout(self, feature: Feature) -> float:
        return 0 if feature.group == "bias" else self.architecture.id_dropout
