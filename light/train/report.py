"""Tells the terminal and TensorBoard how training is going."""

import dataclasses
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from light.train.board import Board
from light.train.display import EpochBar, say, summary
from light.train.state import State

REFRESH_SECONDS = 0.25


class Reporter:
    """What the loop reports to. This one keeps it to itself."""

    @contextmanager
    def epoch(self, state: State) -> Iterator[None]:
        yield

    def step(self, state: State, loss: float) -> None:
        pass

    def finished_epoch(self, state: State) -> None:
        pass


class LiveReporter(Reporter):
    """Shows a progress bar and a line for each epoch, and writes TensorBoard logs to `folder`."""

    def __init__(self, folder: Path) -> None:
        self._board, self._shown_at = Board(folder), 0.0

    @contextmanager
    def epoch(self, state: State) -> Iterator[None]:
        plan = state.plan
        rows = state.epochs[-1].rows if state.epochs else plan.rows * (1 - plan.held_back)
        title = _title(state, len(state.epochs) + 1)
        if state.epochs_are_over:
            title, rows = "Held-back rows", plan.rows * plan.held_back
        self._board.start_steps()
        with EpochBar(title, max(round(rows), 1)) as self._bar:
            yield
        self._board.write_steps(state)

    def step(self, state: State, loss: float) -> None:
        self._board.step(state, loss)
        if time.monotonic() - self._shown_at > REFRESH_SECONDS:
            self._shown_at = time.monotonic()
            rate = state.examples / state.seconds
            self._bar.update(state.epoch_rows, rate, state.epoch_loss / state.epoch_rows)

    def finished_epoch(self, state: State) -> None:
        epoch = state.epochs[-1]
        parts = [f"loss {epoch.loss:.4f}", f"{state.examples / state.seconds:,.0f} examples/s"]
        valid = "valid" if state.job.data.valid else "held-back"
        for name, metrics in ((valid, epoch.valid), ("eval", epoch.eval)):
            if metrics:
                parts.append(summary(name, metrics))
                counts = {"rows": None, "clicks": None}
                self._board.write(state, name, dataclasses.asdict(metrics) | counts)
        say(f"{_title(state, len(state.epochs))}: {'; '.join(parts)}")


def _title(state: State, number: int) -> str:
    total = state.job.train.epochs
    return f"Epoch {number}/{total}" if total else f"Epoch {number}"
