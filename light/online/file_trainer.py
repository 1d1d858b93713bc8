"""Learns from one file at a time, and keeps the checkpoints."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import tensorflow as tf

from light.data.faults import plain_message
from light.data.stores import File
from light.errors import InputError
from light.logs import batching
from light.logs.seen_files import SeenFiles
from light.online.journal import Journal
from light.online.scoring import STORE_ERRORS
from light.train.checkpoints import Checkpoints
from light.train.divergence import check_weights
from light.train.feed import Feed
from light.train.learner import FAMILIAR, Learner
from light.train.loop import account_for
from light.train.state import State
from light.train.step_result import StepResult
from light.train.stepper import Stepper

CAP_EVERY = 1_000  # steps


class ReadError(OSError):
    """A file that was read whole a moment ago cannot be read now. The state is sound."""


class FileTrainer:
    """`state.positions` holds the place in the file under way, and is stored with the weights."""

    def __init__(
        self,
        state: State,
        step: Learner,
        feed: Feed,
        checkpoints: Checkpoints,
        journal: Journal,
        ledger: SeenFiles,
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
        for result in self._steps(file, seed):
            account_for(result, state, self._step)
            state.positions = [result.position]
            board.step(state, result.loss)
            if state.steps % CAP_EVERY == 0:
                self._cap_accumulators()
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

    def _steps(self, file: File, seed: int) -> Iterator[StepResult]:
        job = self.state.job
        with _reading():
            batches = batching.read(
                job,
                [file],
                batching.training_specs(job),
                batch_size=self.state.plan.batch_size,
                positions=True,
                start=self.state.positions[0],
                **batching.shuffling(job, seed),
            )
            yield from self._stepper.steps(batches)

    def _cap_accumulators(self) -> None:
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
