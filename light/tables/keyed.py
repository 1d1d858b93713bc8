"""Tables that have a row for each id, and grow. Their rows live in csrc/tables/, on the host."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.python.saved_model.save_context import in_save_context

from light._native import core
from light.errors import InputError
from light.ops.bags import Ids, dropout_threshold, flat, like
from light.ops.forms import Form
from light.ops.library import kernels
from light.ops.update import Update
from light.tables.exported import KEYS, LAYOUT, PILOTS, WEIGHTS, ExportedTables
from light.tables.optimizer import RowOptimizer
from light.tables.pulled import KeyedGradient, PulledBlock
from light.tables.table import Block, Source, StreamedArray, Table, Training

MOST_ROWS = 2**31 - 1
ONLY_IN_JOBS = (
    "Keras can neither train nor save a keyed table. Give each id feature buckets, or train the "
    "model with light.train.train."
)
_PIECE_VALUES = 1 << 18  # that are exported at once: few enough to stay in the processor's cache


class KeyedConfig(NamedTuple):
    """One feature's table."""

    min_count: int = 1
    max_rows: int | None = None
    dropout: float = 0.0


class KeyedTables(Table):
    """A table for each of `configs`, all pulled and pushed at once. `columns` names each one's."""

    trains_while_saved = True

    def __init__(
        self, configs: Mapping[str, KeyedConfig], columns: Mapping[str, str], dim: int
    ) -> None:
        self._names, self._dim = list(configs), dim
        numbers = {name: number for number, name in enumerate(configs)}
        self.columns = {column: numbers[table] for column, table in columns.items()}
        native = [
            core.TableConfig(c.min_count, c.max_rows or MOST_ROWS, dropout_threshold(c.dropout))
            for c in configs.values()
        ]
        self._core, self.copies = core.KeyedTables(native, dim), 1

    def pull(self, ids: Mapping[str, Ids], form: Form, training: Training | None = None) -> Block:
        if in_save_context():
            raise InputError(ONLY_IN_JOBS)
        columns = list(map(flat, ids.values()))
        weights, keys, times, sizes, found, places = kernels.light_pull(
            columns,
            training.seed if training else -1,
            id=self._core.id,
            dim=self._dim,
            tables=[self.columns[name] for name in ids],
        )
        if training and training.tape:
            training.tape.watch(weights)
        own = {name: like(ids[name], each) for name, each in zip(ids, places, strict=True)}
        return PulledBlock(own, self.columns, form, weights, keys, times, sizes, found)

    def use(self, optimizer: RowOptimizer) -> None:
        self.copies = 1 + len(optimizer.state_names)
        self._core.set_optimizer(self.copies, optimizer.familiar)

    def reset_optimizer(self, copies: int) -> None:
        """Keeps the weights, with room for so many arrays like them, the weights included."""
        self.copies = copies
        self._core.reset_optimizer(copies)

    def start_between(self, low: float, high: float, seed: int) -> None:
        """New rows get weights from their key's hash, in place of zeros."""
        self._core.set_start(core.RowStart(low, high, seed))

    def push(self, gradient: KeyedGradient, update: Update, seed: tf.Tensor, form: Form) -> None:
        kernels.light_push(*gradient, seed, tf.stack(update), id=self._core.id, copies=self.copies)

    def to_tensors(self, gradient: KeyedGradient, form: Form) -> list[tf.Tensor]:
        return list(gradient[:-1])

    def from_tensors(self, tensors: Sequence[tf.Tensor]) -> KeyedGradient:
        return KeyedGradient(*tensors)

    def tensor_specs(self) -> list[tf.TensorSpec]:
        vectors = [tf.TensorSpec([None], dtype) for dtype in (tf.int64, tf.int32, tf.int64)]
        return [tf.TensorSpec([None, self._dim]), *vectors]

    def decay_rare_rows(self) -> None:
        self._core.decay_rare_rows()

    def cap_accumulators(self) -> None:
        self._core.cap_squares()

    def begin_pass(self) -> None:
        self._core.begin_pass()

    @contextmanager
    def snapshot(self) -> Iterator[Iterator[bytes]]:
        self._core.begin_snapshot()
        try:
            yield self._chunks()
        finally:
            self._core.end_snapshot()

    def load(self, chunks: Iterable[bytes]) -> None:
        chunks = iter(chunks)
        if next(chunks, None) != self._head:
            raise ValueError("The stored rows are those of other features.")
        self._core.clear()
        try:
            for chunk in chunks:
                self._core.load_chunk(chunk)
        except core.Error as error:
            raise ValueError(str(error)) from None

    def export_arrays(self) -> dict[str, StreamedArray]:
        """In the order of each table's perfect hash, after one row for missing ids."""
        tables, step = range(len(self._names)), max(_PIECE_VALUES // self._dim, 1)
        hash_of = cache(self._core.hash_of)  # pilots, and the row in each slot

        def by_slot(first: np.ndarray, read: Any) -> Iterator[np.ndarray]:
            yield first
            for table in tables:
                _, rows = hash_of(table)
                yield from (read(table, rows[at : at + step]) for at in range(0, len(rows), step))

        def layout() -> Iterator[np.ndarray]:
            sizes = np.array([list(map(len, hash_of(table))) for table in tables], np.int64)
            yield np.hstack([sizes, sizes.cumsum(axis=0) - sizes + [0, 1]])

        zeros = np.zeros(self._dim, np.float32)
        return {
            WEIGHTS: StreamedArray(tf.float32, (self._dim,), by_slot(zeros, self._core.weights)),
            KEYS: StreamedArray(tf.int64, (), by_slot(np.array([-1], np.int64), self._core.keys)),
            PILOTS: StreamedArray(tf.uint16, (), (hash_of(table)[0] for table in tables)),
            LAYOUT: StreamedArray(tf.int64, (4,), layout()),
        }

    def exported(self, variables: Mapping[str, tf.Variable]) -> Source:
        return ExportedTables(variables, self.columns)

    def growth(self) -> dict[str, tuple[int, int]]:
        return dict(zip(self._names, self._core.rows_and_bytes(), strict=True))

    def _chunks(self) -> Iterator[bytes]:
        yield self._head
        yield from iter(self._core.next_chunk, b"")

    @property
    def _head(self) -> bytes:
        return "\0".join(["tables", *self._names]).encode(errors="surrogateescape")
