"""A multi-layer perceptron over the rows of requests."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from light.models.projection import Projection
from light.ops.compiled import by_rows
from light.ops.forms import Form, default_form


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
        self.shared = Projection(first, name="shared") if request_parts_shape else None
        self.first = Projection(first, relu=True, residual=self.shared is not None, name="layer_0")
        self.rest = [
            Projection(width, relu=True, name=f"layer_{number}")
            for number, width in enumerate(rest, 1)
        ]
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
        form: Form | None = None,
    ) -> tf.Tensor:
        form = form or default_form()
        shared = tf.gather(self.shared(request_parts, form=form), requests) if self.shared else None
        return by_rows(self._hidden, form, list(parts), shared)

    def _hidden(
        self, form: Form, parts: Sequence[tf.Tensor], shared: tf.Tensor | None
    ) -> tf.Tensor:
        hidden = self.first(parts, onto=shared, form=form)
        for layer in self.rest:
            hidden = layer([hidden], form=form)
        return hidden

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "widths": self.widths}
