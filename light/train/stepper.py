"""Takes a step on each batch of a dataset, alone or in time with other workers."""

import math
import time
from collections.abc import Callable, Iterator

import tensorflow as tf

import light.data
from light.job import Job
from light.logs import batching
from light.train.feed import Feed
from light.train.step import Gradients, Step
from light.train.step_result import Signals, StepResult


class Stepper:
    """For one worker. Datasets come from `batching.read` with `positions=True`."""

    def __init__(
        self,
        job: Job,
        step: Step,
        signals: Callable[[], Signals] = Signals,
        feed: Feed | None = None,
    ) -> None:
        self.job, self.step, self.signals, self.feed = job, step, signals, feed or Feed()
        self.advance = tf.function(self._advance, autograph=False)
        self._warm = False

    def steps(self, batches: tf.data.Dataset) -> Iterator[StepResult]:
        if not self._warm:
            # TensorFlow optimises a graph on its first call, which is not training time.
            self._warm = True
            list(self.steps(batches.take(0)))
        iterator = iter(self.feed.send(batches))
        while True:
            try:
                result = self._take(iterator)
            except tf.errors.OutOfRangeError:
                return
            yield result

    def last_steps(self) -> Iterator[StepResult]:
        """Once this worker has no more batches: the steps that others still take."""
        return iter(())

    def _take(self, batches: tf.data.Iterator) -> StepResult:
        started = time.perf_counter()
        loss, rows, position = self.advance(batches)
        results = float(loss), int(rows), self.feed.position(position)
        return StepResult(*results, self.signals(), time.perf_counter() - started)

    def _advance(self, batches: tf.data.Iterator) -> tuple[tf.Tensor, ...]:
        gradients, position = self._gradients(batches)
        # Without this, the optimizer would count a step even when the batches have run out.
        with tf.control_dependencies([gradients.rows]):
            return self.step.apply(gradients), gradients.rows, position

    def _gradients(self, batches: tf.data.Iterator) -> tuple[Gradients, tf.Tensor]:
        batch = self.feed.receive(batches)
        rows = batching.to_rows(self.job, batch)
        gradients = self.step.gradients(rows)
        if rows.weights is not None:
            loss = tf.where(tf.reduce_all(rows.weights >= 0), gradients.loss, math.nan)
            gradients = gradients._replace(loss=loss)
        return gradients, batch[light.data.POSITION]
