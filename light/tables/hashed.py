"""A table of fixed size in one TensorFlow variable, with a row for each bucket."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from light.ops.bags import Bags, Ids
from light.ops.forms import Form
from light.ops.lookup import Combine, lookup
from light.ops.update import TableGradient, Update, Upstream, update_rows
from light.tables.optimizer import RowOptimizer
from light.tables.table import Block, Columns, Source, StreamedArray, Table, Training

EXPORTED = "bucket_weights"
_CHUNK = 1 << 16  # rows that are read at once, since a slice of a variable copies all of it


class Part(NamedTuple):
    """The rows that one column's buckets stand for."""

    buckets: int
    offset: int
    dropout: float = 0.0


class HashedTable(Table):
    """Its kernels work on the variable itself, so a block is no copy but a view."""

    _starts_at_zero = True

    def __init__(self, weights: tf.Variable, columns: Mapping[str, Part]) -> None:
        self.columns, self.variables = columns, {"weights": weights}
        self.weights, (self._rows, self._dim) = weights, weights.shape

    def pull(self, ids: Mapping[str, Ids], form: Form, training: Training | None = None) -> Block:
        return _View(self.weights, self.columns, ids, form, training)

    def use(self, optimizer: RowOptimizer) -> None:
        self._optimizer, self.variables = optimizer, {"weights": self.weights}
        for name in optimizer.state_names:
            self.variables[name] = tf.Variable(tf.zeros(self.weights.shape), trainable=False)

    def push(self, gradient: TableGradient, update: Update, seed: tf.Tensor, form: Form) -> None:
        update_rows(list(self.variables.values()), gradient, update, form)

    def to_tensors(self, gradient: TableGradient, form: Form) -> list[tf.Tensor]:
        return list(gradient.merged(form))

    def from_tensors(self, tensors: Sequence[tf.Tensor]) -> TableGradient:
        return TableGradient.of_rows(self.weights, *tensors)

    def tensor_specs(self) -> list[tf.TensorSpec]:
        return [tf.TensorSpec([None], tf.int64), tf.TensorSpec([None, self._dim])]

    def decay_rare_rows(self) -> None:
        for rows in self._ranges():
            evidence = tf.reduce_mean(tf.gather(self.variables["squares"], rows), 1, keepdims=True)
            if self._starts_at_zero:  # so the other rows need no work
                trained = tf.where(evidence > 0)[:, 0]
                rows, evidence = tf.gather(rows, trained), tf.gather(evidence, trained)
            for variable in self.variables.values():
                shrunk = (
                    tf.gather(variable, rows) * evidence / (evidence + self._optimizer.familiar)
                )
                variable.scatter_update(tf.IndexedSlices(shrunk, rows))

    def cap_accumulators(self) -> None:
        for rows in self._ranges():
            self.variables["squares"].scatter_min(tf.IndexedSlices(self._optimizer.familiar, rows))

    def snapshot(self) -> AbstractContextManager[Iterator[bytes]]:
        return nullcontext(map(self._chunk, self._ranges()))

    def load(self, chunks: Iterable[bytes]) -> None:
        for rows, chunk in zip(self._ranges(), chunks, strict=True):
            if chunk[: len(self._head)] != self._head:
                raise ValueError("The stored rows do not fit this table.")
            stored = np.frombuffer(chunk, self._record, offset=len(self._head))
            for name, variable in self.variables.items():
                values = tf.scatter_nd(stored["row"][:, None], stored[name], [len(rows), self._dim])
                variable.scatter_update(tf.IndexedSlices(values, rows))

    def export_arrays(self) -> dict[str, StreamedArray]:
        pieces = (tf.gather(self.weights, rows).numpy() for rows in self._ranges())
        return {EXPORTED: StreamedArray(tf.float32, (self._dim,), pieces)}

    def exported(self, variables: Mapping[str, tf.Variable]) -> Source:
        """Exports of format 1 have this table among the model's variables."""
        return _Exported(variables[EXPORTED], self.columns) if EXPORTED in variables else self

    def _chunk(self, rows: tf.Tensor) -> bytes:
        """Only the rows that are not zero, counted from the first of these."""
        values = {name: tf.gather(v, rows).numpy() for name, v in self.variables.items()}
        used = np.flatnonzero(np.any([each.any(axis=1) for each in values.values()], axis=0))
        records = np.empty(len(used), self._record)
        records["row"] = used
        for name, each in values.items():
            records[name] = each[used]
        return self._head + records.tobytes()

    @property
    def _head(self) -> bytes:
        return np.array([self._rows, self._dim, len(self.variables)], "<i8").tobytes()

    @property
    def _record(self) -> np.dtype:
        return np.dtype([("row", "<i4"), *((name, "<f4", (self._dim,)) for name in self.variables)])

    def _ranges(self) -> Iterator[tf.Tensor]:
        for start in range(0, self._rows, _CHUNK):
            yield tf.range(start, min(start + _CHUNK, self._rows), dtype=tf.int64)


class LayerTable(HashedTable):
    """The variable of an `Embedding` among the user's own layers, which looks its ids up itself."""

    _starts_at_zero = False

    def __init__(self, weights: tf.Variable) -> None:
        super().__init__(weights, {})

    def pull(self, ids: Mapping[str, Ids], form: Form, training: Training | None = None) -> Block:
        return _WholeView(self.weights, self.columns, ids, form, training)


class _Exported(Source):
    def __init__(self, weights: tf.Variable, columns: Mapping[str, Part]) -> None:
        self._weights, self.columns = weights, columns

    def pull(self, ids: Mapping[str, Ids], form: Form, training: Training | None = None) -> Block:
        # A variable's own gather would copy memory that it does not own.
        weights = self._weights if form.fused else self._weights.read_value()
        return _View(weights, self.columns, ids, form, training)


class _View(Block):
    """In training the tape stops at each lookup's output, and `push` goes on from there."""

    def __init__(
        self,
        weights: tf.Variable,
        parts: Mapping[str, Part],
        ids: Mapping[str, Ids],
        form: Form,
        training: Training | None,
    ) -> None:
        self._weights, self._parts, self.ids = weights, parts, ids
        self._form, self._training = form, training
        self.watched = []
        self._lookups: list[tuple[list[Bags], bool]] = []

    def lookup(self, columns: Columns, combine: Combine) -> tf.Tensor:
        bags = [Bags(ids, *self._parts[name]) for name, ids in columns]
        if self._training is None:
            return lookup(self._weights, bags, combine, self._form)
        tape, seed = self._training
        assert tape
        with tape.stop_recording():
            output = lookup(self._weights, bags, combine, self._form, seed)
        tape.watch(output)
        self.watched.append(output)
        self._lookups.append((bags, combine == "sum"))
        return output

    def gradient(self, of_watched: Sequence[Any]) -> TableGradient | None:
        assert self._training
        parts = [
            Upstream(bags, summed, tf.convert_to_tensor(gradient))
            for (bags, summed), gradient in zip(self._lookups, of_watched, strict=True)
            if gradient is not None
        ]
        return TableGradient(self._weights.shape[1], parts, self._training.seed) if parts else None


class _WholeView(_View):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.watched = [self._weights]

    def gradient(self, of_watched: Sequence[Any]) -> TableGradient | None:
        weights, (whole,) = self._weights, of_watched
        if isinstance(whole, tf.IndexedSlices):
            return TableGradient.of_rows(weights, whole.indices, whole.values)
        if whole is None:
            return None
        return TableGradient.of_rows(weights, tf.range(weights.shape[0]), whole)
