"""Learns from one file at a time, and keeps the checkpoints."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import tensorflow as tf

from light.command import plain_message
from light.data.stores import File
from light.errors import InputError
from light.train import log
from light.train.checkpoints import Checkpoints
from light.train.divergence import check_weights
from light.train.feed import Feed
from light.train.learner import FAMILIAR, Learner
from light.train.ledger import Ledger
from light.train.loop import account_for
from light.train.online.journal import Journal
from light.train.online.scoring import STORE_ERRORS
from light.train.outcome import Outcome
from light.train.state import State
from light.train.stepper import Stepper

LIMBER_EVERY = 1_000  # steps


class ReadError(OSError):
    """A file that was read whole a moment ago cannot be read now. The state is sound."""


class Lessons:
    """`state.positions` holds the place in the file under way, and is stored with the weights."""

    def __init__(
        self,
        state: State,
        step: Learner,
        feed: Feed,
        checkpoints: Checkpoints,
        journal: Journal,
        ledger: Ledger,
    ) -> None:
        self.state, self._step, self._checkpoints, self._journal = state, step, checkpoints, journal
        self._ledger = ledger
        self._stepper = Stepper(state.job, step, feed=feed)
        self._saved, self._saved_at = state.model_copy(deep=True), time.monotonic()

    @property
    def is_saved(self) -> bool:
        """Whether the last checkpoint has the weights as they are now."""
        return self._saved.steps == self.state.steps

    def learn(self, file: File, seed: int, check_stop: Callable[[], None]) -> None:
        """Takes the steps that are left of the file."""
        state, job = self.state, self.state.job
        board = self._journal.board
        board.start_steps()
        for outcome in self._steps(file, seed):
            account_for(outcome, state, self._step)
            state.positions = [outcome.position]
            board.step(state, outcome.loss)
            if state.steps % LIMBER_EVERY == 0:
                self._limber()
            if time.monotonic() - self._saved_at >= job.train.checkpoint_seconds:
                self.save()
            check_stop()
        self._step.average()
        board.write_steps(state)

    def save(self) -> None:
        """Writes a checkpoint, if anything has happened since the last."""
        self.state.ledger = bytes(self._ledger)
        if self.state == self._saved:
            return
        check_weights(self.state.job, self._step, self.state.steps)
        self._journal.flush()
        self._checkpoints.save(self.state, self._step.variables)
        self._saved, self._saved_at = self.state.model_copy(deep=True), time.monotonic()
        self._journal.saved(self.state)

    def _steps(self, file: File, seed: int) -> Iterator[Outcome]:
        job = self.state.job
        with _reading():
            batches = log.read(
                job,
                [file],
                log.training_specs(job),
                batch_size=self.state.plan.batch_size,
                positions=True,
                start=self.state.positions[0],
                **log.shuffling(job, seed),
            )
            yield from self._stepper.steps(batches)

    def _limber(self) -> None:
        """Caps Adagrad's sums, which only grow: in the end they would freeze every common id."""
        if self.state.job.train.optimizer == "adagrad":
            for (sums,) in self._step.optimizer.table_state:
                sums.assign(tf.minimum(sums, FAMILIAR))


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (OSError, InputError, tf.errors.DataLossError, *STORE_ERRORS) as error:
        raise ReadError(plain_message(error)) from error
