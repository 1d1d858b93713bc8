"""Trains epoch by epoch until the run is finished."""

import math
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import tensorflow as tf

import light.data
from light.train import log
from light.train.checkpoints import Checkpoints, restore
from light.train.divergence import check_weights, diverged
from light.train.evaluate import Evaluator
from light.train.learner import AVERAGE_EVERY, Learner
from light.train.metrics import Metrics
from light.train.report import Reporter
from light.train.state import Epoch, State

TRAINING_ROWS_MEASURED = 100_000


class Outcome(NamedTuple):
    """What one step did."""

    loss: Any
    rows: Any
    position: Any


class Loop:
    """Takes `state` forward, and keeps it in step with the variables."""

    def __init__(
        self, state: State, step: Learner, checkpoints: Checkpoints, reporter: Reporter
    ) -> None:
        self.state, self.step, self.checkpoints, self.reporter = state, step, checkpoints, reporter
        self.job = state.job
        self.evaluator = Evaluator(self.job, step.model)
        self._advance: Any = None
        self._saved_at = time.monotonic()

    def run(self) -> None:
        """Trains what is left to train, and leaves the best epoch's weights in the model."""
        state = self.state
        while not state.finished:
            self._train_epoch()
            self._finish_epoch()
        if state.best_epoch < len(state.epochs):
            restore(self.checkpoints.best(state), self.step.variables)
        self.step.swap()

    def final_metrics(self, eval_is_current: bool = True) -> tuple[str, Metrics]:
        """Metrics of the best epoch, on the most independent rows there are, and their name."""
        data, best = self.job.data, self.state.epochs[self.state.best_epoch - 1]
        if metrics := best.eval if eval_is_current else self._eval():
            return "eval", metrics
        if best.valid:
            return "valid" if data.valid else "held-back", best.valid
        share = min(TRAINING_ROWS_MEASURED / self.state.plan.rows, 1.0)
        metrics = self.evaluator.measure(data.train, like_training=True, subset=(0.0, share))
        assert metrics is not None
        return "train", metrics

    def _train_epoch(self) -> None:
        state = self.state
        if state.epochs and not state.position and state.plan.forgets:
            self.step.forget()
        with self.reporter.epoch(state):
            for outcome, seconds in self._steps(iter(self._batches())):
                loss, rows = float(outcome.loss), int(outcome.rows)
                if not math.isfinite(loss):
                    raise diverged(self.job, state.steps + 1)
                state.steps += 1
                state.examples += rows
                state.seconds += seconds
                state.epoch_rows += rows
                state.epoch_loss += loss * rows
                state.position = outcome.position.numpy()
                if state.steps % AVERAGE_EVERY == 0:
                    self.step.average()
                self.reporter.step(state, loss)
                if time.monotonic() - self._saved_at >= self.job.train.checkpoint_seconds:
                    self._save()

    def _batches(self) -> tf.data.Dataset:
        """What is left of the epoch under way."""
        job, state = self.job, self.state
        return log.read(
            job,
            job.data.train,
            log.feature_specs(job, job.features) | log.target_specs(job.data),
            batch_size=state.plan.batch_size,
            shuffle_buffer=job.train.shuffle_buffer,
            seed=job.train.seed * 100_003 + len(state.epochs),
            subset=(state.plan.held_back, 1.0),
            positions=True,
            start=state.position,
        )

    def _steps(self, batches: tf.data.Iterator) -> Iterator[tuple[Outcome, float]]:
        """Takes a step on each batch, and times it."""
        if self._advance is None:
            self._advance = tf.function(self._take_step, autograph=False)
            # TensorFlow optimises a graph on its first call, which is not training time.
            list(self._steps(iter(self._batches().take(0))))
        while True:
            started = time.perf_counter()
            try:
                outcome = self._advance(batches)
            except tf.errors.OutOfRangeError:
                return
            yield outcome, time.perf_counter() - started

    def _take_step(self, batches: tf.data.Iterator) -> Outcome:
        batch = batches.get_next()
        rows = log.to_rows(self.job, batch)
        gradients = self.step.gradients(rows)
        # Without this, the optimizer would count a step even when the batches have run out.
        with tf.control_dependencies([rows.labels]):
            loss = self.step.apply(gradients)
        if rows.weights is not None:
            loss = tf.where(tf.reduce_all(rows.weights >= 0), loss, math.nan)
        return Outcome(loss, tf.size(rows.labels), batch[light.data.POSITION])

    def _finish_epoch(self) -> None:
        state = self.state
        check_weights(self.job, self.step, state.steps)
        loss = state.epoch_loss / state.epoch_rows
        self.step.average()
        with self.step.averaged():
            epoch = Epoch(rows=state.epoch_rows, loss=loss, valid=self._valid(), eval=self._eval())
        state.epochs.append(epoch)
        state.position, state.epoch_rows, state.epoch_loss = b"", 0, 0.0
        self._save()
        self.reporter.finished_epoch(state)

    def _valid(self) -> Metrics | None:
        data, held_back = self.job.data, self.state.plan.held_back
        if data.valid:
            return self.evaluator.measure(data.valid, like_training=True)
        if held_back:
            return self.evaluator.measure(data.train, like_training=True, subset=(0.0, held_back))
        return None

    def _eval(self) -> Metrics | None:
        files = self.job.data.eval
        return self.evaluator.measure(files, like_training=False) if files else None

    def _save(self) -> None:
        check_weights(self.job, self.step, self.state.steps)
        self.checkpoints.save(self.state, self.step.variables)
        self._saved_at = time.monotonic()
