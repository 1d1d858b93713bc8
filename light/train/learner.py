"""The step, with what keeps its model good on rows that it has not seen."""

from collections.abc import Iterator
from contextlib import contextmanager

import tensorflow as tf

from light.models import ClickModel
from light.train.optimizer import Rates
from light.train.step import Step

AVERAGE_EVERY = 4
"""Steps between updates of the average."""
FAMILIAR = 100.0
"""The squared gradient, summed and in units of one example's, at which an id is half remembered."""
_CHUNK = 1 << 16  # table rows


class Learner(Step):
    """Averages dense weights over the last steps, and forgets rare ids between epochs."""

    def __init__(self, model: ClickModel, rates: Rates | None = None, seed: int = 0) -> None:
        super().__init__(model, rates, seed)
        self._averages = [tf.Variable(weight, trainable=False) for weight in self.optimizer.dense]
        self.average = tf.function(self._average, autograph=False)
        """Moves the average towards the current weights."""

    @property
    def variables(self) -> list[tf.Variable]:
        return super().variables + self._averages

    def _average(self) -> None:
        # The window grows to about 50 steps, so that a short run is not held back by its start.
        rate = tf.maximum(40 / (40 + tf.cast(self.optimizer.steps, tf.float32)), 0.08)
        for average, weight in zip(self._averages, self.optimizer.dense, strict=True):
            average.assign_add(rate * (weight - average))

    def swap(self) -> None:
        """Exchanges the model's dense weights with their average."""
        for average, weight in zip(self._averages, self.optimizer.dense, strict=True):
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

    def forget(self) -> None:
        """Shrinks each id's row and optimizer state towards zero, the more the rarer it is.

        A rare id's row mostly records the labels of its few rows. If those came by again, the dense
        layers would learn to read the label from it, which works on no new row.
        """
        optimizer = self.optimizer
        # Adam's second moment is about a thousandth of the sum that Adagrad keeps.
        familiar = FAMILIAR if optimizer.rates.optimizer == "adagrad" else FAMILIAR / 1000
        for table, state in zip(optimizer.tables, optimizer.table_state, strict=True):
            for start in range(0, table.shape[0], _CHUNK):
                # Gathered, because a slice of a variable costs a copy of all of it.
                rows = tf.range(start, min(start + _CHUNK, table.shape[0]), dtype=tf.int64)
                evidence = tf.reduce_mean(tf.gather(state[-1], rows), axis=1, keepdims=True)
                if table is self.model.encoder.table.value:  # its untrained rows are zero already
                    trained = tf.where(evidence > 0)[:, 0]
                    rows, evidence = tf.gather(rows, trained), tf.gather(evidence, trained)
                for variable in (table, *state):
                    shrunk = tf.gather(variable, rows) * evidence / (evidence + familiar)
                    variable.scatter_update(tf.IndexedSlices(shrunk, rows))
