"""What core must decode for each spec of `tf.io`, and what TensorFlow then does to it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.ops import parsing_config

from light._native import core
from light.data.recipe import Part, Recipe, new_column
from light.errors import InputError

Layout, Value = core.Layout, core.Value

_VALUES = {tf.int64: Value.INT64, tf.float32: Value.FLOAT, tf.string: Value.BYTES}


def stock_recipe(name: str, spec: object, sequence: bool) -> Recipe | None:
    """None if TensorFlow has no such spec for a feature, or with `sequence` for a feature list."""
    if isinstance(spec, tf.io.FixedLenFeature) and not sequence:
        return _fixed(name, spec)
    if isinstance(spec, tf.io.FixedLenSequenceFeature):
        return _sequence(name, spec, sequence)
    if isinstance(spec, tf.io.VarLenFeature):
        return Recipe([_list(name, spec.dtype, sequence)], tf.RaggedTensor.to_sparse, is_list=True)
    if isinstance(spec, tf.io.RaggedFeature):
        keys = {getattr(part, "key", None): tf.int64 for part in spec.partitions}
        keys |= {spec.value_key or name: spec.dtype}
        return _composite(
            name, spec, keys, sequence, lambda x: x.with_row_splits_dtype(spec.row_splits_dtype)
        )._replace(is_list=not spec.partitions)
    if isinstance(spec, tf.io.SparseFeature) and not sequence:
        keys = dict.fromkeys(tf.nest.flatten(spec.index_key), tf.int64) | {
            spec.value_key: spec.dtype
        }
        return _composite(name, spec, keys, sequence, tf.RaggedTensor.to_sparse)
    return None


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
