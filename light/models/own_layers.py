"""Calls the user's own layers, and finds their mistakes before a run begins."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from light.errors import InputError, suggestion, users_code

_SAMPLE_ROWS = 7  # unlike any likely width, so that a wrong axis shows
_RESHAPING = ("Identity", "Reshape", "Squeeze", "StridedSlice", "Cast", "EnsureShape")
_LEAST_ODDS = 1e-7  # float32 cannot tell a probability that is nearer to 1 from 1


def call_of(stage: str, layer: keras.layers.Layer) -> "OwnCall":
    return (NetworkCall if stage == "network" else OwnCall)(stage, layer)


class OwnCall:
    """One layer in its stage. The first call builds the layer, and tries it as training will."""

    def __init__(self, stage: str, layer: keras.layers.Layer) -> None:
        self.layer, self._title = layer, f'the layer "{stage}"'
        self._specs: Any = None

    def __call__(self, inputs: Any, training: bool) -> tf.Tensor:
        if self._specs is None:
            self._specs = tf.nest.map_structure(_spec, inputs)
            self._try()
        return self._finished(self._apply(inputs, training))

    def on_sample(self) -> tf.Tensor:
        """What the layer gives for some rows that are always the same."""
        return self(self._sample(), training=False)

    def _apply(self, inputs: Any, training: bool) -> Any:
        with users_code(self._title):
            return self.layer(inputs, training=training)

    def _finished(self, output: Any) -> tf.Tensor:
        return output

    def _try(self) -> tf.Graph:
        """Returns the layer's graph in training."""
        output = self._apply(self._sample(), training=False)
        if not tf.is_tensor(output) or output.shape[:1] != [_SAMPLE_ROWS]:
            found = f"the shape {output.shape}" if tf.is_tensor(output) else type(output).__name__
            raise InputError(
                f"{self._title.capitalize()} must return one tensor with an entry for each row, "
                f"but for {_SAMPLE_ROWS} rows it gave {found}."
            )
        self._width = output[0].shape.num_elements()
        traced = tf.function(lambda inputs: self._apply(inputs, training=True), autograph=False)
        graph = traced.get_concrete_function(self._specs).graph
        self.layer._clear_losses()
        known = {id(variable.value) for variable in self.layer.variables}
        if strays := [each.name for each in graph.trainable_variables if id(each) not in known]:
            raise InputError(
                f'{self._title.capitalize()} uses the variable "{strays[0]}", which is not among '
                "its weights, so it could be neither trained nor saved. Make weights with "
                "add_weight, and keep inner layers in attributes."
            )
        return graph

    def _sample(self) -> Any:
        # Stored runs depend on these values, and RandomState's stream is frozen across releases.
        random = np.random.RandomState(0)

        def values(spec: tf.TensorSpec) -> tf.Tensor:
            return tf.constant(random.normal(0, 0.3, [_SAMPLE_ROWS, *spec.shape[1:]]), tf.float32)

        return tf.nest.map_structure(values, self._specs)


class NetworkCall(OwnCall):
    """From vectors by name to [rows, units]. One unit is a logit."""

    def _apply(self, inputs: Mapping[str, tf.Tensor], training: bool) -> Any:
        # Or Dropout would draw a seed even when the batches have run out, and a resumed run would
        # differ from an unbroken one.
        with tf.control_dependencies(list(inputs.values())[:1] if training else []):
            taken = _as_taken(self.layer, inputs)
            try:
                output = super()._apply(taken, training)
            except InputError as error:
                raise InputError(f"{error}\n{_offer(inputs)}") from error.__cause__
        tensors = tf.nest.flatten(output)
        return tensors[0] if len(tensors) == 1 else output

    def _finished(self, output: tf.Tensor) -> tf.Tensor:
        units = tf.reshape(tf.cast(output, tf.float32), [-1, self._width])
        if not self._is_probability:
            return units
        return tf.math.log(units + _LEAST_ODDS**2) - tf.math.log(1 - units + _LEAST_ODDS)

    def _try(self) -> tf.Graph:
        graph = super()._try()
        last = graph.outputs[0].op
        while last.type in _RESHAPING:
            last = last.inputs[0].op
        self._is_probability = self._width == 1 and last.type == "Sigmoid"
        return graph


def _as_taken(layer: keras.layers.Layer, vectors: Mapping[str, tf.Tensor]) -> Any:
    """All vectors by name, or those that a functional model names. Keras's own layers take no
    dict, so they get a list or one tensor."""
    while isinstance(layer, keras.Sequential) and layer.layers:
        layer = layer.layers[0]
    if isinstance(layer, keras.Function):
        return _inputs_of(layer, vectors)
    if isinstance(layer, keras.layers.Concatenate) or type(layer).__name__ == "DotInteraction":
        return list(vectors.values())
    is_stock = type(layer).__module__.startswith(("keras.", "keras_rs."))
    if is_stock and not isinstance(layer, keras.layers.Lambda):
        return _joined(vectors)
    return dict(vectors)


def _inputs_of(model: keras.Model, vectors: Mapping[str, tf.Tensor]) -> Any:
    def vector(name: str) -> tf.Tensor:
        if name not in vectors:
            hint = suggestion(name, vectors)
            raise InputError(f'The network has the input "{name}". {hint}\n{_offer(vectors)}')
        return vectors[name]

    if isinstance(model.input, dict):
        return {name: vector(name) for name in model.input}
    first, *others = model.inputs
    if not others and first.name not in vectors and first.shape[-1] == _joined(vectors).shape[1]:
        return _joined(vectors)
    return keras.tree.map_structure(lambda each: vector(each.name), model.input)


def _joined(vectors: Mapping[str, tf.Tensor]) -> tf.Tensor:
    return tf.concat(list(vectors.values()), axis=1)


def _offer(vectors: Mapping[str, tf.Tensor]) -> str:
    dim = next(iter(vectors.values())).shape[1]
    return f"A network gets a dict of [rows, {dim}] tensors. Here: {', '.join(vectors)}."


def _spec(tensor: tf.Tensor) -> tf.TensorSpec:
    return tf.TensorSpec([None, *tensor.shape[1:]])
