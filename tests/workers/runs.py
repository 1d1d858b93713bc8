"""A small log, and ways to watch runs on it."""

import json
import sys
import time

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf

from light import job as jobs
from light.data.stores import paths
from light.train.checkpoints import Checkpoints
from light.train.loop import Loop
from light.train.report import Reporter
from light.train.trainer import Trainer

FILE_ROWS = (900, 60, 240)
ROWS = sum(FILE_ROWS)
BUCKETS = 100_003


def write_job(folder, kind, **train):
    """The middle file is the largest and has the fewest rows, so equal bytes make uneven shards."""
    random, first = np.random.default_rng(0), 0
    for index, rows in enumerate(FILE_ROWS):
        row, x = np.arange(first, first + rows), random.normal(size=rows)
        request, first = row // 3, first + rows
        log = {
            "row": row,
            "request": request,
            "item": random.integers(30, size=rows),
            "seen": [np.arange(r % 7) * r % 30 for r in request],
            "x": x,
            "y": random.random(rows) < 1 / (1 + np.exp(-2 * x)),
            "filler": [random.bytes(400 if index == 1 else 0) for _ in row],
        }
        pq.write_table(pa.table(log), folder / f"part-{index}")
    files = str(folder / "part-*")
    job = jobs.validate(
        {
            "data": {"train": files, "eval": files, "label": "y", "request": "request"},
            "features": {
                "row": {"group": "ad", "kind": "id"},
                "item": {"group": "ad", "kind": "id", "min_count": 3, "max_rows": 25},
                "request": {"group": "context", "kind": "id", "buckets": BUCKETS},
                "seen": {"group": "history", "like": "item"},
                "x": {"group": "ad", "kind": "number"},
            },
            "model": {"kind": kind, "dim": 4, "hidden": [8], "id_dropout": 0},
            "train": {"batch_size": 36, "shuffle_buffer": 100, "epochs": 1, **train},
        }
    )
    (folder / "job.yaml").write_text(jobs.dump(job))
    return folder / "job.yaml"


class StopAt(Reporter):
    """Has this worker act as on SIGTERM."""

    def __init__(self, steps, preemption):
        self.steps, self.preemption = steps, preemption

    def step(self, state, result):
        self.preemption.requested |= state.steps == self.steps


def new_loop(job_file, output, group=None, stop_at=None):
    trainer = Trainer(jobs.load(job_file), Checkpoints(output / "checkpoints"), group=group).start()
    trainer.reporter = StopAt(stop_at, trainer.preemption)
    return Loop(trainer)


def train_command(job_file, output, *flags):
    return [sys.executable, "-m", "light.train", *map(str, [job_file, "--output", output, *flags])]


def saved_steps(output):
    """In the newest checkpoint."""
    try:
        newest = Checkpoints(output / "checkpoints").paths()[0]
        return json.loads(paths.read_bytes(f"{newest}/state.json"))["state"]["steps"]
    except (IndexError, FileNotFoundError):
        return 0


def exported_weights(output):
    reader = tf.train.load_checkpoint(str(output / "model/1/variables/variables"))
    names = [name for name in reader.get_variable_to_shape_map() if "VARIABLE_VALUE" in name]
    return {name: reader.get_tensor(name) for name in names}


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result
