"""A multi-layer perceptron over the rows of requests."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from light.models.projection import Projection
from light.ops.compiled import by_rows


@keras.saving.register_keras_serializable("light")
class Tower(keras.layers.Layer):
    """ReLU layers over parts that have one entry a row, and parts that have one a request.

    The latter pass the first layer once a request. `requests` gives each row's request.
    """

    def __init__(self, widths: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.widths = tuple(widths)

    def build(self, parts_shape: Any, request_parts_shape: Any = None) -> None:
        first, *rest = self.widths
        self.shared = Projection(first) if request_parts_shape else None
        self.first = Projection(first, relu=True, residual=self.shared is not None)
        self.rest = [Projection(width, relu=True) for width in rest]
        if self.shared:
            self.shared.build(request_parts_shape)
        self.first.build(parts_shape)
        for layer, width in zip(self.rest, self.widths, strict=False):
            layer.build([(None, width)])

    def call(
        self,
        parts: Sequence[tf.Tensor],
        request_parts: Sequence[tf.Tensor] | None = None,
        requests: tf.Tensor | None = None,
    ) -> tf.Tensor:
        shared = tf.gather(self.shared(request_parts), requests) if self.shared else None
        return by_rows(self._hidden, list(parts), shared)

    def _hidden(self, parts: Sequence[tf.Tensor], shared: tf.Tensor | None) -> tf.Tensor:
        hidden = self.first(parts, onto=shared)
        for layer in self.rest:
            hidden = layer([hidden])
        return hidden

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "widths": self.widths}
