"""A keyed table as a Keras variable, for a user's own model.

To Keras it is a matrix with no rows. Its gradient is `tf.IndexedSlices` whose indices are keys, so
it is frozen, clipped, exchanged and given to an optimizer as any other.
"""

import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.saved_model.save_context import in_save_context

from light.errors import InputError
from light.ops.bags import Ids
from light.ops.forms import STOCK, default_form
from light.ops.update import Update
from light.tables.keyed import KeyedConfig, KeyedTables
from light.tables.pulled import KeyedGradient, PulledBlock
from light.tables.table import Training

_HEAD = struct.Struct("<8sqqQ")  # of a snapshot: _FORMAT, dim, copies and the seed of new rows
_FORMAT = b"keyed\0\0\1"
_COLUMN = "keys"

_by_row = ContextVar("training_by_row", default=False)


@contextmanager
def training_by_row() -> Iterator[None]:
    """Tells keyed variables that this is training, by an optimizer which knows them."""
    token = _by_row.set(True)
    try:
        yield
    finally:
        _by_row.reset(token)


class _Copy(np.ndarray):
    """What `get_weights` gives: it has the variable's shape, and carries the rows along."""

    chunks: list[bytes]


class KeyedVariable(keras.Variable):
    def __init__(self, config: KeyedConfig, dim: int, initializer: Any) -> None:
        self._tables = KeyedTables({_COLUMN: config}, {_COLUMN: _COLUMN}, dim)
        self._bounds, self._copies_in_use = _bounds(initializer), 0
        self._start(getattr(initializer, "seed", None))
        self.exported = _ExportedRows(self._tables)
        self.export_variables = self.exported.for_keras()
        super().__init__("zeros", shape=(0, dim), dtype="float32", autocast=False, name="rows")

    def _initialize(self, value: Any) -> None:
        super()._initialize(value)
        self._value._track_trackable(self.exported, "rows")  # so that a SavedModel fills them

    @property
    def rows(self) -> int:
        """The number of keys that have one."""
        return self._tables.growth()[_COLUMN][0]

    def look_up(self, keys: Ids) -> tuple[tf.Tensor, Ids]:
        """The mean of each bag's rows, and the keys with -1 for those that have no row."""
        if in_save_context():
            block = self._tables.exported(self.exported.variables).pull({_COLUMN: keys}, STOCK)
        else:
            # Not Keras's `training`, which a model need not pass on to its layers.
            training = _by_row.get() and self.trainable
            step = Training(None, tf.constant(0, tf.int64)) if training else None
            block = self._tables.pull({_COLUMN: keys}, default_form(), step)
            assert isinstance(block, PulledBlock)
            block.weights = self._with_gradient(block)
        return block.lookup(list(block.ids.items()), "concat"), block.ids[_COLUMN]

    def use(self, copies: int, is_new: bool) -> None:
        """Makes room for an optimizer's state, which is kept unless the optimizer is new."""
        self._copies_in_use = copies
        if is_new or copies != self._tables.copies:
            self._tables.reset_optimizer(copies)

    def push(self, gradient: tf.IndexedSlices, update: Update) -> None:
        keys, times, found = tf.unstack(gradient.indices, 3, axis=1)
        # A second block, though empty, has the table merge keys that come several times.
        is_one_pull = tf.is_symbolic_tensor(keys) and gradient.indices.op.type == "Pack"
        sizes = tf.stack([tf.size(keys, tf.int64), *([] if is_one_pull else [0])])
        times, found = tf.cast(times, tf.int32), tf.cast(found, tf.uint32)
        pushed = KeyedGradient(gradient.values, keys, times, sizes, found)
        self._tables.push(pushed, update, tf.constant(0, tf.int64), default_form())

    @contextmanager
    def snapshot(self) -> Iterator[Iterator[bytes]]:
        head = _HEAD.pack(_FORMAT, self.shape[1], self._tables.copies, self._seed)
        with self._tables.snapshot() as chunks:
            yield chain([head], chunks)

    def load(self, chunks: Iterable[bytes]) -> None:
        head = next(chunks := iter(chunks), b"")
        if len(head) != _HEAD.size or _HEAD.unpack(head)[:2] != (_FORMAT, self.shape[1]):
            raise InputError(
                f'The weights for "{self.path}" are not those of a keyed table of width '
                f"{self.shape[1]}."
            )
        *_, copies, seed = _HEAD.unpack(head)
        self._tables.reset_optimizer(copies)
        self._tables.load(chunks)
        self._start(seed)
        self.use(self._copies_in_use or copies, is_new=False)

    def numpy(self) -> np.ndarray:
        copy = np.zeros(self.shape, np.float32).view(_Copy)
        with self.snapshot() as chunks:
            copy.chunks = list(chunks)
        return copy

    def assign(self, value: Any) -> None:
        self.load(getattr(value, "chunks", ()))

    def __array__(self, dtype: Any = None) -> np.ndarray:
        raise InputError(f'"{self.path}" is a keyed table. Save it as .keras or .weights.h5.')

    def _start(self, seed: Any) -> None:
        self._seed = seed % 2**64 if isinstance(seed, int) else 0
        self._tables.start_between(*self._bounds, self._seed)

    def _with_gradient(self, block: PulledBlock) -> tf.Tensor:
        pulled = block.weights

        @tf.custom_gradient
        def as_if_read(variable: tf.Tensor) -> tuple[tf.Tensor, Any]:
            def gradient(upstream: tf.Tensor) -> tf.IndexedSlices:
                if not _by_row.get():
                    raise InputError(
                        f'Keras alone cannot train the keyed table "{self.path}". '
                        "Call light.accelerate(model) before fit."
                    )
                parts = (block.row_keys, block.times, block.found)
                indices = tf.stack([tf.cast(part, tf.int64) for part in parts], axis=1)
                shape = tf.constant(list(self.shape), tf.int64)
                return tf.IndexedSlices(tf.convert_to_tensor(upstream), indices, shape)

            return tf.identity(pulled), gradient

        return as_if_read(self.value.read_value())


class _ExportedRows(tf.__internal__.tracking.Trackable):
    """Stock variables, which get the table's rows whenever a SavedModel is written."""

    def __init__(self, tables: KeyedTables) -> None:
        self._tables = tables
        with tf.init_scope():
            self.variables = {
                name: tf.Variable(
                    tf.zeros([0, *array.row_shape], array.dtype),
                    shape=[None, *array.row_shape],
                    trainable=False,
                    name=name,
                )
                for name, array in tables.export_arrays().items()
            }

    def for_keras(self) -> list[keras.Variable]:
        """`model.export` keeps only the variables that the layers list."""
        listed = [keras.Variable(0, trainable=False, name=name) for name in self.variables]
        for stand_in, variable in zip(listed, self.variables.values(), strict=True):
            stand_in._value = variable
        return listed

    def _trackable_children(self, save_type: str = "checkpoint", **_: Any) -> dict[str, Any]:
        if in_save_context():
            with tf.init_scope():
                for name, array in self._tables.export_arrays().items():
                    pieces = [np.reshape(piece, (-1, *array.row_shape)) for piece in array.pieces]
                    self.variables[name].assign(np.concatenate(pieces))
        elif save_type == "checkpoint":
            raise InputError("tf.train.Checkpoint cannot hold a keyed table. Use model.save.")
        return self.variables


def _bounds(initializer: Any) -> tuple[float, float]:
    if isinstance(initializer, keras.initializers.RandomUniform):
        return initializer.minval, initializer.maxval
    if isinstance(initializer, keras.initializers.Zeros | keras.initializers.Constant):
        return (float(getattr(initializer, "value", 0)),) * 2
    raise InputError(
        f"A keyed table cannot start from {type(initializer).__name__}. "
        "Use RandomUniform, Constant or Zeros."
    )
