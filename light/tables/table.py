"""What all tables can do. A step pulls a block, computes on it, and pushes its gradient back."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from light.ops.bags import Ids
from light.ops.forms import Form
from light.ops.lookup import Combine
from light.ops.update import Update
from light.tables.optimizer import RowOptimizer

Columns = Sequence[tuple[str, Ids]]
"""Each with its name."""


class Training(NamedTuple):
    """What makes a pull part of a training step."""

    tape: tf.GradientTape | None
    seed: tf.Tensor
    """Of id dropout."""


class Block(ABC):
    """All that a model sees of a table for one batch."""

    ids: Mapping[str, Ids]
    """The batch's columns as `lookup` takes them. Equal ids stay equal, and -1 is missing."""
    watched: list[tf.Tensor]
    """In training, the tensors whose gradients `gradient` needs."""

    @abstractmethod
    def lookup(self, columns: Columns, combine: Combine) -> tf.Tensor:
        """The mean of each bag's rows, for some of `ids` or for selections from them."""

    def keys(self, ids: tf.Tensor) -> tf.Tensor:
        """For some of `ids`, numbers that are the same in every batch and in the export."""
        return ids

    @abstractmethod
    def gradient(self, of_watched: Sequence[Any]) -> Any:
        """What the table's `push` takes, or None if the model did not use the block."""


class Source(ABC):
    """Gives blocks: a table, or its rows in an export."""

    columns: Mapping[str, Any]
    """By name, the columns whose ids it has rows for."""

    @abstractmethod
    def pull(self, ids: Mapping[str, Ids], form: Form, training: Training | None = None) -> Block:
        """The block for some of its columns. It never adds a row."""


class StreamedArray(NamedTuple):
    """An array for an export that is never whole in memory."""

    dtype: tf.DType
    row_shape: tuple[int, ...]
    pieces: Iterable[np.ndarray]


class Table(Source):
    """The rows of some columns' ids, with their optimizer's state."""

    trains_while_saved = False
    """Whether steps may go on while a snapshot is read."""

    @abstractmethod
    def use(self, optimizer: RowOptimizer) -> None:
        """Makes room for the optimizer's state. It comes before all that follows."""

    @abstractmethod
    def push(self, gradient: Any, update: Update, seed: tf.Tensor, form: Form) -> None:
        """Takes one step on the rows that have a gradient."""

    @abstractmethod
    def to_tensors(self, gradient: Any, form: Form) -> list[tf.Tensor]:
        """The gradient in a form in which those of several workers are joined by concatenation."""

    @abstractmethod
    def from_tensors(self, tensors: Sequence[tf.Tensor]) -> Any:
        """The reverse."""

    @abstractmethod
    def tensor_specs(self) -> list[tf.TensorSpec]:
        """Of `to_tensors`."""

    @abstractmethod
    def decay_rare_rows(self) -> None:
        """Shrinks each row and its optimizer state towards zero, the more the rarer its id is.

        A rare id's row mostly records the labels of its few examples. If those came by again, the
        dense layers would learn to read the label from it, which works on no new example.
        """

    @abstractmethod
    def cap_accumulators(self) -> None:
        """Caps Adagrad's sums, which only grow: in the end they would freeze every common id."""

    def begin_pass(self) -> None:
        """Is told when training starts on examples that it has already met."""

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[Iterator[bytes]]:
        """Its whole state at this moment, in chunks of a few megabytes, none of them empty."""

    @abstractmethod
    def load(self, chunks: Iterable[bytes]) -> None:
        """Replaces its state by a snapshot's. Raises ValueError if that does not fit."""

    @abstractmethod
    def export_arrays(self) -> dict[str, StreamedArray]:
        """What an export holds of it."""

    @abstractmethod
    def exported(self, variables: Mapping[str, tf.Variable]) -> Source:
        """Its stand-in in an export, given a variable for each of `export_arrays`."""

    def growth(self) -> dict[str, tuple[int, int]]:
        """By feature, the rows and bytes of the parts that grow in training."""
        return {}
