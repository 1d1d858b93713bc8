"""`light train --data LOG --label label`, with every default, on two sizes of a Criteo-shaped log.

The ratios show how each cost grows with three times the rows.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.harness import Row
from benchmarks.workloads import CRITEO, Workload

CORES = 2
QUICK = replace(CRITEO, name="criteo-small", rows_per_file=25_000)


def measure(log: Workload) -> dict[tuple[str, str], float]:
    """Each figure, by its name and unit."""
    with tempfile.TemporaryDirectory() as folder:
        result, output = Path(folder, "times.json"), Path(folder, "run")
        flags = "--data", *log.files("parquet"), "--label", "label", "--output", output
        command = [sys.executable, "-m", "benchmarks.timed_train", result, *flags]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        times, metrics = (json.loads(p.read_text()) for p in (result, output / "metrics.json"))
    passes = np.array(times["passes"])  # [passes, (start, end), (wall, CPU)]
    epochs = len(metrics["epochs"])  # the pass after them is over the held-back rows
    passes[0, 0] = times["first_step"]  # tracing is no part of an epoch
    epoch = (passes[:epochs, 1] - passes[:epochs, 0]).mean(axis=0)
    pause = (passes[1:epochs, 0] - passes[: epochs - 1, 1]).max(axis=0)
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
        ("epochs until it stopped", "epochs"): epochs,
        ("held-back rows", "% AUC"): 100 * metrics["auc"],
    }


def run(quick: bool) -> Iterator[Row]:
    large = QUICK if quick else CRITEO
    sizes = {f"{log.rows:,} rows": measure(log) for log in (replace(large, parts=4), large)}
    for work, unit in next(iter(sizes.values())):
        amounts = {size: [float(figures[work, unit])] for size, figures in sizes.items()}
        yield Row(work, unit, amounts, {}, ascending=True, amounts=True)
