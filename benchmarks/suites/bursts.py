"""What two buffers buy on a link to HDFS that stalls in bursts. Also plots QPS over time."""

import os
import time
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from benchmarks import cluster as clusters
from benchmarks.baselines import download_then_read
from benchmarks.contenders import light_batches
from benchmarks.harness import DOCS, Row
from benchmarks.link import PERIOD, slow_hdfs
from benchmarks.workloads import COARSE

PLOT = DOCS / "bursts.png"
STALL = 0.2  # seconds
HEADROOM = 1.5  # the link's average rate, over the rate at which the reader decodes
BATCH = 2048
CONSUMERS = {"flat out": 0.0, "feeding 8 ms steps": 0.008}  # seconds that each spends on a batch


def arrivals(batches: Iterable[Any], periods: int, step: float) -> np.ndarray:
    """When each batch came, in seconds from the start of a stall, after a warm-up."""
    iterator = iter(batches)
    next(iterator)
    start, times = (time.monotonic() // PERIOD + 2) * PERIOD, []
    for _ in iterator:
        if (elapsed := time.monotonic() - start) >= periods * PERIOD:
            break
        times.append(elapsed)
        time.sleep(step)
    return np.array(times)


def qps(times: np.ndarray, periods: int, step: float) -> np.ndarray:
    edges = np.linspace(0, periods * PERIOD, round(periods * PERIOD / step) + 1)
    return np.histogram(times, edges)[0] * BATCH / step


def plot(times: dict[str, np.ndarray], periods: int, step: float = 0.1) -> None:
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    axes = figure.subplots()
    for period in range(periods):
        axes.axvspan(period * PERIOD, period * PERIOD + STALL, color="0.92")
    for name, series in times.items():
        rates = qps(series, periods, step) / 1000
        style = {"color": "0.3", "linestyle": ":"} if name == "local disk" else {}
        axes.plot((np.arange(len(rates)) + 0.5) * step, rates, label=name, **style)
    axes.set(xlabel="seconds (grey: the link is stalled)", ylabel="thousand records a second")
    axes.set(xlim=(0, periods * PERIOD), ylim=(0, None))
    figure.legend(loc="outside upper center", ncols=len(times), frameon=False)
    figure.savefig(PLOT, dpi=110)


def run(quick: bool) -> Iterator[Row]:
    periods, files = 3 if quick else 7, COARSE.files("gzip")
    read = partial(light_batches, COARSE, batch_size=BATCH)
    bytes_a_record = sum(map(os.path.getsize, files)) / COARSE.rows

    with slow_hdfs() as (cluster, link):
        link.stall = STALL
        url = cluster.url + clusters.upload(cluster, files, copies=8)
        for consumer, step in CONSUMERS.items():
            measure = partial(arrivals, periods=periods, step=step)
            local = measure(read(files, epochs=None))
            link.rate = HEADROOM * bytes_a_record * qps(local, periods, PERIOD).mean()
            times = {
                "Light": measure(read(url, epochs=None)),
                "local disk": local,
                "one buffer": measure(read(url, epochs=None, buffers=1)),
                "download, then read": measure(download_then_read.batches(url, read)),
            }
            if not (quick or step):
                plot(times, periods)
            # Means: a median would land in the download or in the read, and miss the other.
            rates = {name: [qps(series, periods, PERIOD).mean()] for name, series in times.items()}
            work = f"coarse, gzip, {consumer}, {link.rate / 1e6:.0f} MB/s link"
            yield Row(work, "records", rates, {"local disk": 0.9})
