"""Takes steps in time with the other workers."""

import time
from collections.abc import Iterator
from itertools import product
from typing import Any

import tensorflow as tf

from light.train.exchange import Exchanged, exchange, no_gradients
from light.train.step_result import Signals, StepResult
from light.train.stepper import Stepper


class GroupStepper(Stepper):
    """Every worker applies the sum of all gradients, also when it has no batch of its own.

    Horovod's `join` cannot stand in for such a worker: it refuses allgather, and would leave that
    worker's weights behind.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._signal_tensors = {
            Signals(*signals): tf.constant(list(map(float, signals)))
            for signals in product([False, True], repeat=len(Signals._fields))
        }
        self._accompany = tf.function(self._advance_without_batch, autograph=False)
        self._accompany(self._signal_tensors[Signals()])  # has no effect, since nobody brings rows

    def last_steps(self) -> Iterator[StepResult]:
        while True:
            started = time.perf_counter()
            result = _result(self._accompany(self._signal_tensors[self.signals()]), b"", started)
            if not result.rows:
                return
            yield result

    def _take(self, batches: tf.data.Iterator) -> StepResult:
        started = time.perf_counter()
        summary, position = self.advance(batches, self._signal_tensors[self.signals()])
        return _result(summary, self.feed.position(position), started)

    def _advance(self, batches: tf.data.Iterator, signals: Any = None) -> tuple[tf.Tensor, ...]:
        own, position = self._gradients(batches)
        total = exchange(self.step, own, signals)
        with tf.control_dependencies([total.gradients.rows]):
            return _summary(self.step.apply(total.gradients), total), position

    def _advance_without_batch(self, signals: tf.Tensor) -> tf.Tensor:
        total = exchange(self.step, no_gradients(self.step), signals)
        gradients = total.gradients
        loss = tf.cond(gradients.rows > 0, lambda: self.step.apply(gradients), lambda: 0.0)
        return _summary(loss, total)


def _summary(loss: tf.Tensor, total: Exchanged) -> tf.Tensor:
    """All in one tensor, since each one that leaves the graph has a cost."""
    numbers = [loss, total.gradients.rows, total.seconds, total.bytes, *tf.unstack(total.signals)]
    return tf.stack([tf.cast(number, tf.float64) for number in numbers])


def _result(summary: tf.Tensor, position: bytes, started: float) -> StepResult:
    loss, rows, waited, received, *signals = summary.numpy().tolist()
    signals, seconds = Signals(*map(bool, signals)), time.perf_counter() - started
    return StepResult(loss, int(rows), position, signals, seconds, waited, received)
