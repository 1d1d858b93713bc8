"""Takes steps in time with the other workers."""

import time
from collections.abc import Iterator
from itertools import product
from typing import Any

import tensorflow as tf

from light.train.exchange import Exchanged, exchange, no_gradients
from light.train.outcome import Outcome, Wishes
from light.train.stepper import Stepper


class TeamStepper(Stepper):
    """Every worker applies the sum of all gradients, also when it has no batch of its own.

    Horovod's `join` cannot stand in for such a worker: it refuses allgather, and would leave that
    worker's weights behind.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._votes = {
            Wishes(*wishes): tf.constant(list(map(float, wishes)))
            for wishes in product([False, True], repeat=len(Wishes._fields))
        }
        self._accompany = self._traced(self._advance_without_batch)
        self._accompany(self._votes[Wishes()])  # has no effect, since nobody brings rows

    def last_steps(self) -> Iterator[Outcome]:
        while True:
            started = time.perf_counter()
            outcome = _outcome(self._accompany(self._votes[self.wishes()]), None, started)
            if not outcome.rows:
                return
            yield outcome

    def _take(self, batches: tf.data.Iterator) -> Outcome:
        started = time.perf_counter()
        summary, position = self.advance(batches, self._votes[self.wishes()])
        return _outcome(summary, self.feed.position(position), started)

    def _advance(self, batches: tf.data.Iterator, votes: Any = None) -> tuple[tf.Tensor, ...]:
        own, position = self._gradients(batches)
        total = exchange(self.step.optimizer, own, votes)
        with tf.control_dependencies([total.gradients.rows]):
            return _summary(self.step.apply(total.gradients), total), position

    def _advance_without_batch(self, votes: tf.Tensor) -> tf.Tensor:
        total = exchange(self.step.optimizer, no_gradients(self.step.optimizer), votes)
        gradients = total.gradients
        loss = tf.cond(gradients.rows > 0, lambda: self.step.apply(gradients), lambda: 0.0)
        return _summary(loss, total)


def _summary(loss: tf.Tensor, total: Exchanged) -> tf.Tensor:
    """All in one tensor, since each one that leaves the graph has a cost."""
    numbers = [loss, total.gradients.rows, total.seconds, total.bytes, *tf.unstack(total.votes)]
    return tf.stack([tf.cast(number, tf.float64) for number in numbers])


def _outcome(summary: tf.Tensor, position: bytes | None, started: float) -> Outcome:
    loss, rows, waited, received, *votes = summary.numpy().tolist()
    wishes, seconds = Wishes(*map(bool, votes)), time.perf_counter() - started
    return Outcome(loss, int(rows), position, wishes, seconds, waited, received)
