"""A run's TensorBoard logs."""

import dataclasses
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import tensorflow as tf

import light.data
from light.train.state import State

LOG_STEPS = 100
"""Steps to an entry. Writing one takes about as long as a step."""


class Board:
    def __init__(self, folder: Path) -> None:
        self._writer = tf.summary.create_file_writer(str(folder))
        self._reset()

    def write(self, state: State, prefix: str, values: Mapping[str, float | None]) -> None:
        with self._writer.as_default():
            for name, value in values.items():
                if value is not None:
                    tf.summary.scalar(f"{prefix}/{name}", value, step=state.steps)
        self._writer.flush()

    @contextmanager
    def steps(self, state: State) -> Iterator[None]:
        """Call `step` inside. What the readers do outside is not counted as training's."""
        self._reset()
        yield
        self._write_steps(state)

    def step(self, state: State, loss: float) -> None:
        self._losses.append(loss)
        if len(self._losses) == LOG_STEPS:
            self._write_steps(state)

    def _write_steps(self, state: State) -> None:
        """The loss, the speed and the readers' times since the last entry."""
        if not self._losses:
            return
        loss, rate = sum(self._losses) / len(self._losses), state.examples_per_second
        self.write(state, "train", {"loss": loss, "examples_per_second": rate})
        spent = dataclasses.asdict(light.data.counters() - self._counted)
        rows, fetched = max(spent.pop("rows"), 1), spent.pop("fetched_bytes")
        times = {f"{name}_us_per_example": 1e6 * time / rows for name, time in spent.items()}
        self.write(state, "input", times | {"bytes_per_example": fetched / rows})
        self._reset()

    def _reset(self) -> None:
        self._losses: list[float] = []
        self._counted = light.data.counters()
