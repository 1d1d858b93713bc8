"""Tells the logger and TensorBoard how training is going."""

import dataclasses
import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from light.train.board import Board
from light.train.state import State
from light.train.step_result import StepResult

log = logging.getLogger(__name__)


class Reporter:
    """What a trainer reports to. This one does nothing with it."""

    def epoch(self, state: State) -> AbstractContextManager[None]:
        """Is entered for the steps of a pass."""
        return nullcontext()

    def step(self, state: State, result: StepResult) -> None:
        pass

    def finished_epoch(self, state: State) -> None:
        pass

    def saved(self, state: State) -> None:
        pass


class LogReporter(Reporter):
    """Logs a line for each epoch, writes TensorBoard logs to `folder`, and also tells `other`."""

    def __init__(self, folder: Path, other: Reporter) -> None:
        self._board, self._other = Board(folder), other

    @contextmanager
    def epoch(self, state: State) -> Iterator[None]:
        with self._board.steps(state), self._other.epoch(state):
            yield

    def step(self, state: State, result: StepResult) -> None:
        self._board.step(state, result.loss)
        self._other.step(state, result)

    def finished_epoch(self, state: State) -> None:
        epoch = state.epochs[-1]
        parts = [f"loss {epoch.loss:.4f}", f"{state.examples_per_second:,.0f} examples/s"]
        valid = "valid" if state.job.data.valid else "held-back"
        for name, metrics in ((valid, epoch.valid), ("eval", epoch.eval)):
            if metrics:
                parts.append(metrics.summary(name))
                counts = {"rows": None, "clicks": None}
                self._board.write(state, name, dataclasses.asdict(metrics) | counts)
        log.info(f"{epoch_title(state, len(state.epochs))}: {'; '.join(parts)}")
        self._other.finished_epoch(state)

    def saved(self, state: State) -> None:
        self._other.saved(state)


def epoch_title(state: State, number: int) -> str:
    total = state.job.train.epochs
    return f"Epoch {number}/{total}" if total else f"Epoch {number}"
