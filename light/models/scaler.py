"""Brings raw numbers to a scale that a network can learn from."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

_LIMIT = 6.0  # standard deviations


@keras.saving.register_keras_serializable("light")
class NumberScaler(keras.layers.Layer):
    """[rows, columns] raw numbers to [rows, 2 * columns]: scaled values, then "is missing" flags.

    A value is compressed by a signed logarithm, in a unit that suits its column, then standardised
    and clipped. NaN is missing and scales to zero.
    """

    def __init__(self, columns: int, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.columns = columns
        self.unit, self.mean, self.deviation = (
            self.add_weight(shape=(columns,), initializer=start, trainable=False, name=name)
            for name, start in [("unit", "ones"), ("mean", "zeros"), ("deviation", "ones")]
        )

    def adapt(self, sample: np.ndarray) -> None:
        """Fits the scaling to a sample, [rows, columns]."""
        fits = np.array([_fit(column[np.isfinite(column)]) for column in np.transpose(sample)])
        for weight, values in zip((self.unit, self.mean, self.deviation), fits.T, strict=True):
            weight.assign(values)

    def call(self, numbers: tf.Tensor) -> tf.Tensor:
        compressed = tf.sign(numbers) * tf.math.log1p(tf.abs(numbers) / self.unit.value)
        scaled = (compressed - self.mean.value) / self.deviation.value
        clipped = tf.minimum(tf.maximum(scaled, -_LIMIT), _LIMIT)
        missing = tf.math.is_nan(numbers)
        return tf.concat([tf.where(missing, 0.0, clipped), tf.cast(missing, tf.float32)], axis=1)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "columns": self.columns}


def _fit(values: np.ndarray) -> tuple[float, float, float]:
    values = values.astype(np.float64)
    if not values.any():
        return 1.0, 0.0, 1.0
    unit = np.quantile(np.abs(values[values != 0]), 0.25)
    compressed = np.sign(values) * np.log1p(np.abs(values) / unit)
    return unit, compressed.mean(), compressed.std() if np.ptp(values) else 1.0
