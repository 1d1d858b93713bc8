"""Has a trainer learn one file at a time, and saves only when something has happened."""

from contextlib import AbstractContextManager

import tensorflow as tf

from light.data.faults import plain_message
from light.data.stores import File
from light.errors import InputError
from light.logs import batching
from light.logs.seen_files import SeenFiles
from light.online.journal import Journal
from light.online.scoring import STORE_ERRORS
from light.train.report import Reporter
from light.train.state import State
from light.train.step_result import StepResult
from light.train.trainer import Trainer


class ReadError(OSError):
    """A file that was read whole a moment ago cannot be read now. The state is sound."""


class FileTrainer(Reporter):
    """For a trainer that has begun, which then reports to it. A file is a pass of one shard."""

    def __init__(self, trainer: Trainer, journal: Journal, seen: SeenFiles) -> None:
        self.state, self._trainer, self._journal, self._seen = trainer.state, trainer, journal, seen
        self._saved = self.state.model_copy(deep=True)
        trainer.reporter = self

    @property
    def is_saved(self) -> bool:
        """Whether the last checkpoint has the weights as they are now."""
        self._trainer.wait_for_save()
        return self._saved.steps == self.state.steps

    def learn(self, file: File, seed: int) -> None:
        """Takes the steps that are left of the file."""
        job = self.state.job

        def read(shard: int, start: bytes) -> tf.data.Dataset:
            try:
                return batching.read(
                    job,
                    [file],
                    batching.training_specs(job),
                    batch_size=self.state.setup.batch_size,
                    positions=True,
                    start=start,
                    **batching.shuffling(job, seed),
                )
            except InputError as error:
                raise ReadError(plain_message(error)) from error

        self._prepare_to_save()  # the trainer may do so after any step
        try:
            self._trainer.learn(read)
        except (tf.errors.DataLossError, *STORE_ERRORS) as error:
            raise ReadError(plain_message(error)) from error

    def save(self) -> None:
        """Writes a checkpoint, if anything has happened since the last."""
        self._trainer.wait_for_save()
        self._prepare_to_save()
        if self.state != self._saved:
            self._trainer.save()

    def epoch(self, state: State) -> AbstractContextManager[None]:
        return self._journal.board.steps(state)

    def step(self, state: State, result: StepResult) -> None:
        self._journal.board.step(state, result.loss)

    def saved(self, state: State) -> None:
        self._saved = state
        self._journal.saved(state)

    def _prepare_to_save(self) -> None:
        """Reports come first: a file that a checkpoint knows is never reported again."""
        self.state.seen_files = bytes(self._seen)
        self._journal.flush()
