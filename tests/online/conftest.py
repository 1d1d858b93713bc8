import json
import os
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from light import job as jobs
from light.online.intake import QUIET_POLLS
from light.online.publisher import Publisher
from light.online.run import following

BEGAN = 1_700_000_000


class Site:
    """A folder in which files arrive, and a job that follows it. Clicks follow `x` and the item."""

    def __init__(self, folder):
        self.log, self.output, self._files = folder / "log", folder / "out", 0

    def job(self, **sections):
        fields = {
            "data": {"train": str(self.log), "label": "y", "request": "request"},
            "features": {
                "item": {"group": "ad", "kind": "id"},
                "x": {"group": "ad", "kind": "number"},
            },
            "model": {"kind": "coarse", "dim": 4, "hidden": [16]},
            "train": {"batch_size": 100, "learning_rate": 0.01},
        }
        return jobs.validate(fields, sections)

    def rows(self, count=2000, slope=2.0, **columns):
        self._files += 1
        random = np.random.default_rng(self._files)
        x, item = random.normal(size=count), random.integers(100, size=count)
        y = random.random(count) < 1 / (1 + np.exp(-slope * x - np.sin(item)))
        rows = {"request": np.arange(count) // 2, "item": item, "x": x, "y": y}
        return pa.table(rows | {name: change(rows) for name, change in columns.items()})

    def deliver(self, name, rows=None, hour=None):
        """With `hour`, the file seems to have been written so long after the log began."""
        path = self.log / name
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(self.rows() if rows is None else rows, path.with_name(".arriving"))
        if hour is not None:
            os.utime(path.with_name(".arriving"), (BEGAN + 3600 * hour,) * 2)
        os.rename(path.with_name(".arriving"), path)
        return path

    @contextmanager
    def follower(self, output=None, init_from=None, layers=None, **sections):
        with following(self.job(**sections), output or self.output, layers, init_from) as run:
            yield run

    @staticmethod
    def settle(run):
        """Polls for as long as a file may have to wait."""
        for _ in range(2 * QUIET_POLLS + 2):
            run.poll()

    @staticmethod
    def at_step(run, steps, action):
        """Calls `action` once the run has taken so many steps."""
        step = run._journal.board.step

        def watched(state, loss):
            step(state, loss)
            if state.steps == steps:
                action()

        run._journal.board.step = watched

    def metrics(self):
        return json.loads((self.output / "metrics.json").read_text())

    def set_aside(self):
        reports = [json.loads(path.read_text()) for path in self.output.glob("set-aside/*")]
        return {os.path.basename(report["file"]): report["reason"] for report in reports}

    def versions(self):
        return sorted(int(path.name) for path in self.output.glob("model/*"))


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.fixture
def no_exports(monkeypatch):
    """Exports take most of the time, so tests of what is learnt leave them out."""
    monkeypatch.setattr(Publisher, "publish", lambda self, *_: f"{self.folder}/1")
