"""Tells the terminal and TensorBoard how training is going."""

import dataclasses
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import tensorflow as tf

import light.data
from light.train.display import EpochBar, say, summary
from light.train.state import State

REFRESH_SECONDS = 0.25
LOG_STEPS = 100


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
        self._writer = tf.summary.create_file_writer(str(folder))
        self._losses: list[float] = []
        self._shown_at = 0.0
        self._counted = light.data.counters()

    @contextmanager
    def epoch(self, state: State) -> Iterator[None]:
        plan, self._counted = state.plan, light.data.counters()
        rows = state.epochs[-1].rows if state.epochs else plan.rows * (1 - plan.held_back)
        with EpochBar(_title(state, len(state.epochs) + 1), max(round(rows), 1)) as self._bar:
            yield
        if self._losses:
            self._log_steps(state)

    def step(self, state: State, loss: float) -> None:
        self._losses.append(loss)
        if time.monotonic() - self._shown_at > REFRESH_SECONDS:
            self._shown_at = time.monotonic()
            rate = state.examples / state.seconds
            self._bar.update(state.epoch_rows, rate, state.epoch_loss / state.epoch_rows)
        if len(self._losses) == LOG_STEPS:
            self._log_steps(state)

    def finished_epoch(self, state: State) -> None:
        epoch = state.epochs[-1]
        parts = [f"loss {epoch.loss:.4f}", f"{state.examples / state.seconds:,.0f} examples/s"]
        valid = "valid" if state.job.data.valid else "held-back"
        for name, metrics in ((valid, epoch.valid), ("eval", epoch.eval)):
            if metrics:
                parts.append(summary(name, metrics))
                self._log(state, name, dataclasses.asdict(metrics) | {"rows": None})
        self._writer.flush()
        say(f"{_title(state, len(state.epochs))}: {'; '.join(parts)}")

    def _log_steps(self, state: State) -> None:
        loss, rate = sum(self._losses) / len(self._losses), state.examples / state.seconds
        self._log(state, "train", {"loss": loss, "examples_per_second": rate})
        self._losses.clear()
        now = light.data.counters()
        spent, self._counted = dataclasses.asdict(now - self._counted), now
        rows, fetched = max(spent.pop("rows"), 1), spent.pop("fetched_bytes")
        times = {f"{name}_us_per_example": 1e6 * time / rows for name, time in spent.items()}
        self._log(state, "input", times | {"bytes_per_example": fetched / rows})

    def _log(self, state: State, prefix: str, values: dict[str, float | None]) -> None:
        with self._writer.as_default():
            for name, value in values.items():
                if value is not None:
                    tf.summary.scalar(f"{prefix}/{name}", value, step=state.steps)


def _title(state: State, number: int) -> str:
    total = state.job.train.epochs
    return f"Epoch {number}/{total}" if total else f"Epoch {number}"
