"""Shows how far a command has come."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from light.train.report import Reporter, epoch_title
from light.train.state import State
from light.train.step_result import StepResult

REFRESH_SECONDS = 0.25
PLAIN_SECONDS = 30
"""Between lines of text, which stay in a log file."""


class Bar:
    """A bar on a terminal, while it is entered. Elsewhere, a line of text now and then."""

    def __init__(self, title: str = "") -> None:
        console = Console(stderr=True)
        self._bar = Progress(
            TextColumn("{task.fields[title]}", markup=False),
            BarColumn(),
            TextColumn("{task.description}"),
            console=console,
            transient=True,
            auto_refresh=False,
            disable=not console.is_interactive,
        )
        self._title, self._task = title, self._bar.add_task("starting", title=title)
        self._shown_at, self._last_line = 0.0, time.monotonic()
        self._began = self._last_line, 0

    def __enter__(self) -> Self:
        if not self._bar.disable:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._shown_at > REFRESH_SECONDS

    def advance(self, title: str, done: int, total: int) -> None:
        """A `Progress` for the library's calls. Each new title has a pace of its own."""
        now, (since, before) = time.monotonic(), self._began
        if title != self._title or done <= before:
            self._title, self._began = title, (now, done)
        elif self.is_due:
            self.show(done, total, (done - before) / (now - since))

    def show(self, done: int, total: int, rate: float, *details: str) -> None:
        """`rate` is how much is done in a second."""
        left = timedelta(seconds=round(max(total - done, 0) / rate))
        text = "  ".join([f"{min(done / max(total, 1), 1):4.0%}", *details, f"{left} left"])
        self._bar.update(self._task, total=total, title=self._title)
        self._bar.update(self._task, completed=done, description=text, refresh=True)
        self._shown_at = now = time.monotonic()
        if self._bar.disable and now - self._last_line > PLAIN_SECONDS:
            self._last_line = now
            print(self._title, text, file=sys.stderr, flush=True)


class ProgressBar(Reporter):
    """A bar for each epoch, whose title starts with `prefix`."""

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix

    @contextmanager
    def epoch(self, state: State) -> Iterator[None]:
        setup = state.setup
        rows = state.epochs[-1].rows if state.epochs else setup.rows * (1 - setup.held_back)
        title = epoch_title(state, len(state.epochs) + 1)
        if state.epochs_are_over:
            title, rows = "Held-back rows", setup.rows * setup.held_back
        self._rows = round(rows)
        with Bar(self._prefix + title) as self._bar:
            yield

    def step(self, state: State, result: StepResult) -> None:
        if self._bar.is_due:
            assert state.current_pass
            rate = state.examples_per_second
            details = f"{rate:,.0f} examples/s", f"loss {state.current_pass.loss:.4f}"
            self._bar.show(state.current_pass.rows, self._rows, rate, *details)
