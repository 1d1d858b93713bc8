"""A dense layer over inputs that come in parts."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from light.ops.compiled import by_rows
from light.ops.dense import dense
from light.ops.forms import Form, default_form


@keras.saving.register_keras_serializable("light")
class Projection(keras.layers.Layer):
    """A dense layer over a list of [rows, width] parts, with a kernel for each.

    With `residual=True` the call takes `onto`, [rows, units], which is added in place of a bias.
    """

    def __init__(
        self, units: int, relu: bool = False, residual: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.units, self.relu, self.residual = units, relu, residual

    def build(self, parts_shape: Sequence[tuple[Any, int]]) -> None:
        widths = [shape[-1] for shape in parts_shape]
        limit = (6 / (sum(widths) + self.units)) ** 0.5  # Glorot's, for the parts together
        self.kernels = [
            self.add_weight(
                shape=(width, self.units),
                initializer=keras.initializers.RandomUniform(-limit, limit),
                name=f"kernel_{index}",
            )
            for index, width in enumerate(widths)
        ]
        if not self.residual:
            # Tables start at zero, where a ReLU with no bias would pass no gradient to them.
            start = keras.initializers.RandomUniform(-0.05, 0.05)
            self.bias = self.add_weight(shape=(self.units,), initializer=start, name="bias")

    def call(
        self, parts: Sequence[tf.Tensor], onto: tf.Tensor | None = None, form: Form | None = None
    ) -> tf.Tensor:
        return by_rows(self._project, form or default_form(), list(parts), onto)

    def _project(self, form: Form, parts: Sequence[tf.Tensor], onto: tf.Tensor | None) -> tf.Tensor:
        total = onto if self.residual else self.bias.value
        kernels = [kernel.value for kernel in self.kernels]
        if len(parts) > 1 and not form.fused:  # a stock op cannot add to its output in place
            parts, kernels = [tf.concat(parts, axis=1)], [tf.concat(kernels, axis=0)]
        for index, (part, kernel) in enumerate(zip(parts, kernels, strict=True), 1):
            total = dense(part, kernel, total, self.relu and index == len(parts), form)
        return total

    def get_config(self) -> dict[str, Any]:
        own = {"units": self.units, "relu": self.relu, "residual": self.residual}
        return {**super().get_config(), **own}
