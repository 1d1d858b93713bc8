"""What core must decode for each feature spec, and what TensorFlow then does to it."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.python.ops import parsing_config

from light._native import core
from light.data.plan import new_column
from light.data.specs import KEYS, Hashed, Label, Number
from light.errors import InputError

Layout, Value = core.Layout, core.Value

_VALUES = {tf.int64: Value.INT64, tf.float32: Value.FLOAT, tf.string: Value.BYTES}
_DTYPES = {value: dtype for dtype, value in _VALUES.items()}
_DTYPES |= {Value.ID: tf.int64, Value.NUMBER: tf.float32, Value.LABEL: tf.float32}


class Part(NamedTuple):
    """One column as core gives it: a ragged tensor of flat values, or else a dense one."""

    column: core.Column
    cell_shape: tuple[int, ...] = ()

    @property
    def ragged_rank(self) -> int:
        return (self.column.layout == Layout.RAGGED) + self.column.sequence

    def spec(self, rows: int | None) -> tf.TypeSpec:
        dtype, rank = _DTYPES[self.column.value], self.ragged_rank
        if rank:
            return tf.RaggedTensorSpec([rows] + [None] * rank, dtype, rank)
        return tf.TensorSpec([rows, *self.cell_shape], dtype)


class Recipe(NamedTuple):
    parts: list[Part]
    finish: Callable[..., Any] | None = None  # takes a tensor for each part


def recipe(name: str, spec: object, sequence: bool) -> Recipe:
    """With `sequence`, the feature is a SequenceExample's feature list."""
    if isinstance(spec, Hashed | Number):
        return _own(name, spec, sequence)
    if isinstance(spec, Label) and not sequence:
        return Recipe([Part(new_column(name, Value.LABEL, Layout.FIXED, non_click=spec.non_click))])
    if isinstance(spec, tf.io.FixedLenFeature) and not sequence:
        return _fixed(name, spec)
    if isinstance(spec, tf.io.FixedLenSequenceFeature):
        return _sequence(name, spec, sequence)
    if isinstance(spec, tf.io.VarLenFeature):
        return Recipe([_list(name, spec.dtype, sequence)], tf.RaggedTensor.to_sparse)
    if isinstance(spec, tf.io.RaggedFeature):
        keys = {getattr(part, "key", None): tf.int64 for part in spec.partitions}
        keys |= {spec.value_key or name: spec.dtype}
        return _composite(
            name, spec, keys, sequence, lambda x: x.with_row_splits_dtype(spec.row_splits_dtype)
        )
    if isinstance(spec, tf.io.SparseFeature) and not sequence:
        keys = dict.fromkeys(tf.nest.flatten(spec.index_key), tf.int64) | {
            spec.value_key: spec.dtype
        }
        return _composite(name, spec, keys, sequence, tf.RaggedTensor.to_sparse)
    where = "sequence_features" if sequence else "features"
    raise InputError(f'"{name}" is given as {spec!r}, which is no spec for {where}.')


def _own(name: str, spec: Hashed | Number, sequence: bool) -> Recipe:
    value = Value.ID if isinstance(spec, Hashed) else Value.NUMBER
    name, length = spec.column or name, spec.length
    fields: dict[str, object] = {"lenient": spec.lenient}
    if isinstance(spec, Hashed):
        fields["buckets"] = spec.buckets or KEYS
        fields |= {"weighted": spec.weighted, "verbatim": spec.verbatim}
        fields["padding"] = "" if spec.padding is None else str(spec.padding)
    if sequence:  # one value in each entry of the feature list

        def finish(lists: tf.RaggedTensor) -> tf.Tensor | tf.RaggedTensor:
            if length is None:
                return lists
            padding = -1 if value == Value.ID else math.nan
            last = lists[:, -length:]
            return last if spec.ragged else last.to_tensor(padding, shape=[None, length])

        column = new_column(name, value, Layout.PADDED, sequence=True, **fields)
        return Recipe([Part(column)], finish)
    layout, width = (Layout.RAGGED, 1) if spec.ragged else (Layout.PADDED, length or 1)
    column = new_column(name, value, layout, width=width, keep=length or 0, **fields)
    if spec.ragged or length:
        column.or_sequence, column.separators = True, spec.separator or ""
    return Recipe([Part(column, (length,) if length else ())])


def _fixed(name: str, spec: tf.io.FixedLenFeature) -> Recipe:
    shape = _shape(name, spec.shape)
    column = new_column(name, _value(name, spec.dtype), Layout.FIXED, width=math.prod(shape))
    if spec.default_value is not None:
        values = _default(name, spec, column.width)
        column.fill = [item if isinstance(item, bytes) else item.tobytes() for item in values]
    return Recipe([Part(column, shape)])


def _sequence(name: str, spec: tf.io.FixedLenSequenceFeature, sequence: bool) -> Recipe:
    if not (sequence or spec.allow_missing):
        raise InputError(
            f'"{name}" needs allow_missing=True, as in tf.io.parse_example. '
            "A SequenceExample's feature list goes in sequence_features."
        )
    shape = _shape(name, spec.shape)
    width, layout = math.prod(shape), Layout.FIXED if sequence else Layout.RAGGED
    column = new_column(name, _value(name, spec.dtype), layout, width=width, sequence=sequence)
    column.sequence_required = not spec.allow_missing
    padding = None if spec.default_value is None else _default(name, spec, 1)[0]

    def finish(lists: tf.RaggedTensor) -> tf.Tensor:
        values = tf.reshape(lists.values, [-1, *shape])
        splits = lists.row_splits if sequence else lists.row_splits // width
        return tf.RaggedTensor.from_row_splits(values, splits, validate=False).to_tensor(padding)

    return Recipe([Part(column)], finish)


def _composite(
    name: str,
    spec: object,
    dtypes: dict[Any, tf.DType],
    sequence: bool,
    prepare: Callable[[Any], Any],
) -> Recipe:
    """A feature that stock TensorFlow builds from one or more lists."""
    keys = [key for key in dtypes if key is not None]

    def finish(*lists: tf.RaggedTensor) -> object:
        tensors = dict(zip(keys, map(prepare, lists), strict=True))
        return parsing_config._construct_tensors_for_composite_features({name: spec}, tensors)[name]

    return Recipe([_list(key, dtypes[key], sequence) for key in keys], finish)


def _list(name: str, dtype: tf.DType, sequence: bool) -> Part:
    return Part(new_column(name, _value(name, dtype), Layout.RAGGED, sequence=sequence))


def _value(name: str, dtype: object) -> core.Value:
    for known, value in _VALUES.items():
        if known == dtype:
            return value
    raise InputError(
        f'"{name}" is read as {dtype!r}, but must be tf.int64, tf.float32 or tf.string.'
    )


def _shape(name: str, shape: Any) -> tuple[int, ...]:
    known = tf.TensorShape(shape)
    if not known.is_fully_defined() or not 0 < known.num_elements() < 2**31:
        raise InputError(f'The shape of "{name}" must be known and not empty, but is {shape}.')
    return tuple(known.as_list())


def _default(name: str, spec: Any, count: int) -> np.ndarray:
    try:
        with tf.init_scope():
            return tf.reshape(tf.convert_to_tensor(spec.default_value, spec.dtype), [count]).numpy()
    except (TypeError, ValueError, tf.errors.InvalidArgumentError) as error:
        raise InputError(
            f'The default_value of "{name}" must be {count} of {spec.dtype!r}, '
            f"but is {spec.default_value!r}."
        ) from error
