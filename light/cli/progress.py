"""Shows how far an epoch has come."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from light.train.report import Reporter, epoch_title
from light.train.state import State
from light.train.step_result import StepResult

REFRESH_SECONDS = 0.25
PLAIN_SECONDS = 30
"""Between lines of text, which stay in a log file."""


class ProgressBar(Reporter):
    """A bar on a terminal. Elsewhere, the same as a line of text now and then."""

    @contextmanager
    def epoch(self, state: State) -> Iterator[None]:
        setup = state.setup
        rows = state.epochs[-1].rows if state.epochs else setup.rows * (1 - setup.held_back)
        title = epoch_title(state, len(state.epochs) + 1)
        if state.epochs_are_over:
            title, rows = "Held-back rows", setup.rows * setup.held_back
        self._title, self._rows = title, max(round(rows), 1)
        console = Console(stderr=True)
        self._bar = Progress(
            TextColumn(title),
            BarColumn(),
            TextColumn("{task.description}"),
            console=console,
            transient=True,
            auto_refresh=False,
            disable=not console.is_interactive,
        )
        self._task = self._bar.add_task("starting", total=self._rows)
        self._shown_at, self._last_line = 0.0, time.monotonic()
        with nullcontext() if self._bar.disable else self._bar:
            yield

    def step(self, state: State, result: StepResult) -> None:
        if (now := time.monotonic()) - self._shown_at <= REFRESH_SECONDS:
            return
        assert state.current_pass
        done, loss, rate = (
            state.current_pass.rows,
            state.current_pass.loss,
            state.examples_per_second,
        )
        left = timedelta(seconds=round(max(self._rows - done, 0) / rate))
        share = min(done / self._rows, 1)
        text = f"{share:4.0%}  {rate:,.0f} examples/s  loss {loss:.4f}  {left} left"
        self._bar.update(self._task, completed=done, description=text, refresh=True)
        self._shown_at = now
        if self._bar.disable and now - self._last_line > PLAIN_SECONDS:
            self._last_line = now
            print(self._title, text, file=sys.stderr, flush=True)
