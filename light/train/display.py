"""What a run shows on the terminal."""

import sys
import time
from datetime import timedelta
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from light.logs.metrics import Metrics

PLAIN_SECONDS = 30


def say(message: str) -> None:
    print(message, flush=True)


def summary(name: str, metrics: Metrics) -> str:
    auc = "undefined (one class only)" if metrics.auc is None else f"{metrics.auc:.4f}"
    return f"{name} AUC {auc}, log loss {metrics.log_loss:.4f}"


class EpochBar:
    """A progress bar on a terminal. Elsewhere, the same as a line of text now and then."""

    def __init__(self, title: str, rows: int) -> None:
        self.title, self.rows = title, rows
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
        self._task = self._bar.add_task("starting", total=rows)
        self._last_line = time.monotonic()

    def __enter__(self) -> Self:
        if not self._bar.disable:
            self._bar.start()
        return self

    def __exit__(self, *_: Any) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def update(self, done: int, rate: float, loss: float) -> None:
        left = timedelta(seconds=round(max(self.rows - done, 0) / rate))
        share = min(done / self.rows, 1)
        text = f"{share:4.0%}  {rate:,.0f} examples/s  loss {loss:.4f}  {left} left"
        self._bar.update(self._task, completed=done, description=text, refresh=True)
        if self._bar.disable and time.monotonic() - self._last_line > PLAIN_SECONDS:
            self._last_line = time.monotonic()
            print(self.title, text, file=sys.stderr, flush=True)
