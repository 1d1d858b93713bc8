"""The server's resident memory over 100,000 visits of many sizes, each with a new cache key."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks import load
from benchmarks.harness import Row

CORES = 2
STEPS = 4


def run(quick: bool) -> Iterator[Row]:
    sent = [load.visits("rank", 1 + size * 7 % 100, size)[0] for size in range(0, 300, 3)]
    with tempfile.TemporaryDirectory() as folder:
        model = load.trained_model(Path(folder))
        with load.serving("light.serve", model, "--port", 0, "--rest-port", 0) as server:
            done = 0
            for step in range(1, STEPS + 1):
                start, before = time.perf_counter(), done
                while done < (4_000 if quick else 100_000) * step / STEPS:
                    done += load.closed_loop(server, sent, 0.5)
                rate = (done - before) / (time.perf_counter() - start)
                resident = psutil.Process(server.pid).memory_info().rss / 2**20
                work = f"{resident:.0f} MB after {done:,} requests"
                yield Row(work, "requests", {"Light": [rate]}, {})
