"""Calls a step on an iterator's batches, with less Python for each than Keras spends."""

from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf
from tensorflow.python.data.util import structure


class BatchFunction:
    """`step` as a graph, which is traced for the same shapes as in stock Keras.

    `prepare` is called before each step, when its variables exist. That holds for an iterator with
    no batch, too.
    """

    def __init__(
        self, step: Callable[[Any], Any], prepare: Callable[[], None] | None = None
    ) -> None:
        self._step, self._prepare = step, prepare
        self._on_batch = _traced(step)
        self._by_spec: list[_OnTensors] = []
        self._last_spec: Any = None

    def __call__(self, iterator: Iterator[Any]) -> Any:
        """The result for the next batch, or None after the last."""
        if not isinstance(iterator, tf.data.Iterator):
            if (batch := next(iterator, None)) is None:
                return None
            if self._prepare:
                self._on_batch.get_concrete_function(batch)
                self._prepare()
            return self._on_batch(batch)
        if (spec := iterator.element_spec) is not self._last_spec:
            if not (known := [each for each in self._by_spec if each.spec == spec]):
                self._by_spec += (known := [_OnTensors(self._step, spec)])
            self._last_spec, self._on_tensors = spec, known[0]
        return self._on_tensors(iterator, self._prepare)


class _OnTensors:
    """Hands a batch over as a flat list, and finds its graph by its shapes alone."""

    def __init__(self, step: Callable[[Any], Any], spec: Any) -> None:
        def on_tensors(*tensors: tf.Tensor) -> Any:
            batch = structure.from_compatible_tensor_list(spec, list(tensors))
            is_none = tf.experimental.Optional
            return step(
                tf.nest.map_structure(lambda x: None if isinstance(x, is_none) else x, batch)
            )

        self.spec, self._function = spec, _traced(on_tensors)
        self._flat = structure.get_flat_tensor_specs(spec)
        # The ops need no shapes, and unknown ones are the quickest to pass.
        self._layout = {
            "output_types": [each.dtype for each in self._flat],
            "output_shapes": [tf.TensorShape(None)] * len(self._flat),
        }
        self._shapes: list[tuple[int, ...]] | None = None

    def __call__(self, iterator: tf.data.Iterator, prepare: Callable[[], None] | None) -> Any:
        source = iterator._iterator_resource
        optional = tf.raw_ops.IteratorGetNextAsOptional(iterator=source, **self._layout)
        if not tf.raw_ops.OptionalHasValue(optional=optional):
            if prepare:
                if self._shapes is None:
                    self._function.get_concrete_function(*self._flat)
                prepare()
            return None
        tensors = tf.raw_ops.OptionalGetValue(optional=optional, **self._layout)
        if (shapes := [tensor._shape_tuple() for tensor in tensors]) != self._shapes:
            self._graph, self._shapes = self._function.get_concrete_function(*tensors), shapes
        if prepare:
            prepare()
        return self._graph._call_flat(tensors, self._graph.captured_inputs)


def _traced(function: Callable[..., Any]) -> Any:
    return tf.function(tf.autograph.experimental.do_not_convert(function), reduce_retracing=True)
