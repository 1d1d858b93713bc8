"""`light train --data LOG --label label`, with every default, on Criteo-shaped logs.

The ratios show how each cost grows with the rows.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import tensorflow as tf

from benchmarks.harness import Row
from benchmarks.workloads import CRITEO, Workload
from light.export.loading import stored_name
from light.tables.exported import KEYS

CORES = 2
PARTS = (4, 12, 120)  # files
ROW_BYTES, KEY_BYTES, FIXED_BYTES = 16 * 4, 8, 1.2e9
QUICK = replace(CRITEO, name="criteo-small", rows_per_file=25_000)


def measure(log: Workload, *more_flags: str) -> dict[tuple[str, str], float]:
    """Each figure, by its name and unit."""
    with tempfile.TemporaryDirectory() as folder:
        result, output = Path(folder, "times.json"), Path(folder, "run")
        flags = "--data", *log.files("parquet"), "--label", "label", "--output", output, *more_flags
        command = [sys.executable, "-m", "benchmarks.timed_train", result, *flags]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        times, metrics = (json.loads(p.read_text()) for p in (result, output / "metrics.json"))
        prefix = str(output / "model/1/variables/variables")
        keys = tf.train.load_variable(prefix, stored_name("tables", KEYS))
        ids, exported = np.count_nonzero(keys >= 0), size_of(output / "model")
        predicting = predict_seconds(output / "model", log.files("parquet"))
    passes = np.array(times["passes"])  # [passes, (start, end), (wall, CPU)]
    epochs = len(metrics["epochs"])  # the pass after them is over the held-back rows
    passes[0, 0] = times["first_step"]  # tracing is no part of an epoch
    epoch = (passes[:epochs, 1] - passes[:epochs, 0]).mean(axis=0)
    pause = (passes[1:epochs, 0] - passes[: epochs - 1, 1]).max(axis=0)
    (whole, _), rate = times["end"], metrics["examples_per_second"]
    allowed = FIXED_BYTES + 1.5 * ids * (2 * ROW_BYTES + KEY_BYTES)
    figures = {
        "the whole command": times["end"],
        "before the first step": times["first_step"],
        "an epoch": epoch,
        "the longest pause between epochs": pause,
        "after the last epoch": times["end"] - passes[epochs - 1, 1],
    }
    return {
        **{(name, "s"): wall for name, (wall, _) in figures.items()},
        **{(name, "CPU-s"): cpu for name, (_, cpu) in figures.items()},
        ("that pause, in wall time; the target is below 25", "% of an epoch"): 100
        * pause[0]
        / epoch[0],
        ("that pause, in CPU time", "% of an epoch"): 100 * pause[1] / epoch[1],
        ("peak memory", "GB"): times["peak_bytes"] / 1e9,
        ("that memory; the target is 100 at most", "% of what the ids allow"): 100
        * times["peak_bytes"]
        / allowed,
        ("time in steps; the targets are 70 at 3 million rows and 90 at 30", "%"): 100
        * metrics["examples"]
        / rate
        / whole,
        ("ids", "millions"): ids / 1e6,
        ("the export; the target is 115 at most", "% of rows and keys"): 100
        * exported
        / ids
        / (ROW_BYTES + KEY_BYTES),
        ("training", "thousand rows a second"): rate / 1e3,
        ("`light predict`, the whole command", "s"): predicting[0],
        ("its scoring against training; the target is 3", "times"): log.rows / predicting[1] / rate,
        ("epochs until it stopped", "epochs"): epochs,
        ("held-back rows", "% AUC"): 100 * metrics["auc"],
    }


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def predict_seconds(model: Path, files: list[str]) -> tuple[float, float]:
    """Of the whole command, and as it reports them: from loading the export to the last score."""
    flags = model, "--data", *files, "--output", model.with_name("scores.parquet")
    started = time.perf_counter()
    said = subprocess.check_output([sys.executable, "-m", "light.predict", *flags], text=True)
    return time.perf_counter() - started, float(said.split()[-2])


def run(quick: bool) -> Iterator[Row]:
    logs = [
        replace(QUICK if quick else CRITEO, parts=parts) for parts in PARTS[: 2 if quick else None]
    ]
    sizes = {f"{log.rows:,} rows": measure(log) for log in logs}
    for work, unit in next(iter(sizes.values())):
        amounts = {size: [float(figures[work, unit])] for size, figures in sizes.items()}
        yield Row(work, unit, amounts, {}, ascending=True, amounts=True)
