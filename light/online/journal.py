"""Tells the logger, TensorBoard and the run's folder what became of each file."""

import dataclasses
import json
import logging
import time
from pathlib import Path
from typing import Any

from light.data.faults import plain_message
from light.data.stores import atomic, paths
from light.logs import seen_files
from light.logs.metrics import Metrics
from light.train.board import Board
from light.train.following import Piece
from light.train.state import State

log = logging.getLogger(__name__)

REPEAT_SECONDS = 600
"""A store that is down fails every poll, so the same message is logged only so often."""


class Journal:
    """What it cannot write, it keeps for the next `flush`."""

    def __init__(self, output: str, log_folder: Path) -> None:
        self._output, self.board = output, Board(log_folder)
        self._quiet_until: dict[str, float] = {}
        self._reports: dict[str, str | None] = {}
        self._fields: dict[str, Any] = {}

    def scored(self, piece: Piece, metrics: Metrics, state: State) -> None:
        rows = "more rows" if piece.start else "rows"
        log.info(f"{piece.url}: {metrics.rows:,} {rows}, {metrics.summary('before learning')}")
        names = "auc", "log_loss", "calibration"
        self.board.write(state, "arriving", {name: getattr(metrics, name) for name in names})

    def set_aside(self, url: str, reason: str) -> None:
        reason = " ".join(reason.split()).rstrip(".")
        log.info(f"Set aside {url}: {reason}.")
        self._reports[url] = json.dumps({"file": url, "reason": reason}) + "\n"

    def withdraw(self, url: str) -> None:
        """The file is no longer set aside."""
        self._reports[url] = None

    def trouble(self, error: Exception) -> None:
        now, message = time.monotonic(), str(plain_message(error)).rstrip(".")
        self._quiet_until = {text: end for text, end in self._quiet_until.items() if end > now}
        if message not in self._quiet_until:
            self._quiet_until[message] = now + REPEAT_SECONDS
            log.info(f"{message}. This will be tried again.")

    def published(self, version: str, rows_name: str, metrics: Metrics) -> None:
        log.info(f"Published {version}: {metrics.summary(rows_name)} on {metrics.rows:,} rows")
        model = {"measured_on": rows_name, "model": f"model/{paths.name(version)}"}
        self._update(dataclasses.asdict(metrics) | model)

    def saved(self, state: State) -> None:
        assert state.following
        self._update(
            {
                "examples": state.examples,
                "examples_per_second": state.examples_per_second if state.seconds else None,
                "steps": state.steps,
                "batch_size": state.setup.batch_size,
                "files_learnt": state.following.learnt,
                "files_set_aside": state.following.set_aside,
            }
        )

    def flush(self) -> None:
        """Writes reports and metrics. A report is named after its file, so none is made twice."""
        try:
            for url, text in list(self._reports.items()):
                name = f"{seen_files.entry(url).hex()}.json"
                report = paths.join(self._output, "set-aside", name)
                if text:
                    atomic.write_text(report, text)
                elif paths.exists(report):
                    atomic.discard(report)
                del self._reports[url]
            if self._fields:
                path = paths.join(self._output, "metrics.json")
                earlier = json.loads(paths.read_bytes(path)) if paths.exists(path) else {}
                atomic.write_text(path, json.dumps(earlier | self._fields, indent=2) + "\n")
                self._fields = {}
        except OSError as error:
            self.trouble(error)

    def _update(self, fields: dict[str, Any]) -> None:
        self._fields |= fields
        self.flush()
