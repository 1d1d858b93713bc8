"""Two trainers at once on one device, against the same two in turn.

The device is a GPU if there is one, with 40% of its memory for each. Otherwise it is one core, and
the log comes from an HDFS so slow that one trainer keeps that core about a third busy.
"""

import time
from collections.abc import Iterator

from benchmarks import cluster as clusters
from benchmarks.harness import ALL_CORES, Row, race
from benchmarks.link import slow_hdfs
from benchmarks.residents import Group, Resident, living
from benchmarks.trainer import coarse_job
from benchmarks.workloads import COARSE
from light import gpu

BUSY = 0.35
TRAINER = "benchmarks.trainer:trainer"


def compare(work: str, trainers: Group) -> Row:
    contenders = {
        "two at once": lambda: sum(each.rows for each in trainers.run()),
        "in turn": lambda: sum(trainers.run(index)[0].rows for index in (0, 1)),
    }
    return race(work, "rows", contenders, {"in turn": 1.7})


def busy_share(trainers: Group) -> float:
    started = time.perf_counter()
    return trainers.run(0)[0].cpu_seconds / (time.perf_counter() - started)


def on_a_card() -> Row:
    arguments = coarse_job(COARSE.files()), "40%"
    with living(*(Resident(TRAINER, arguments, core) for core in ALL_CORES[:2])) as trainers:
        return compare(f"coarse on {gpu.visible_cards()[0].uuid}", trainers)


def on_a_core(files: int) -> Row:
    with slow_hdfs() as (cluster, link):
        folder = cluster.url + clusters.upload(cluster, COARSE.files())
        job = coarse_job([f"{folder}/part-{index}" for index in range(files)])
        with living(*[Resident(TRAINER, (job,), ALL_CORES[0])] * 2) as trainers:
            link.stream_rate = 10e6
            for _ in range(3):
                link.stream_rate *= BUSY / busy_share(trainers)
            busy = busy_share(trainers)
            return compare(f"coarse on a core that one keeps {busy:.0%} busy", trainers)


def run(quick: bool) -> Iterator[Row]:
    yield on_a_card() if gpu.visible_cards() else on_a_core(files=4 if quick else 8)
