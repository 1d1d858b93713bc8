"""The step, with an average of its dense weights, which scores better than the last ones do."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import tensorflow as tf

from light.train.step import Step

AVERAGE_EVERY = 4
"""Steps between updates of the average."""


class Learner(Step):
    """Averages dense weights over the last steps."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        dense = self.optimizer.dense
        averages = {f"averages/{n}": tf.Variable(w, trainable=False) for n, w in dense.items()}
        self.variables |= averages
        self._pairs = list(zip(averages.values(), dense.values(), strict=True))
        self.average = tf.function(self._average, autograph=False)
        """Moves the average towards the current weights."""

    def _average(self) -> None:
        # The window grows to about 50 steps, so that a short run is not held back by its start.
        rate = tf.maximum(40 / (40 + tf.cast(self.optimizer.steps, tf.float32)), 0.08)
        for average, weight in self._pairs:
            average.assign_add(rate * (weight - average))

    def swap(self) -> None:
        """Exchanges the model's dense weights with their average."""
        for average, weight in self._pairs:
            latest = weight.numpy()
            weight.assign(average)
            average.assign(latest)

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Inside, the model is as it would be exported."""
        self.swap()
        try:
            yield
        finally:
            self.swap()
