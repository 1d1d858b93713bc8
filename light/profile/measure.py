"""Trains for a few seconds from the files, then on batches that are already in memory.

What the first run takes longer is the cost of input, whether the step waits for it or only shares
its cores with it.
"""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice

import numpy as np
import tensorflow as tf

import light.data
from light import gpu
from light.data.formats.detection import detect
from light.job import Job
from light.logs import batching, shards, sources
from light.profile import ops
from light.profile.findings import Findings, Setting
from light.profile.watch import GpuWatch
from light.train.feed import Feed, own_feed
from light.train.layers import Layers
from light.train.step_result import Signals, StepResult
from light.train.trainer import Trainer
from light.workers import Group

_WARM_STEPS = 3
_KEPT_BATCHES = 16
_TRACED_STEPS = 16
_POINTS = 20


class _Bench:
    """A job's step, which all workers take for the same length of time."""

    def __init__(self, job: Job, group: Group, feed: Feed, layers: Layers | None) -> None:
        trainer = Trainer(job, layers=layers, group=group, feed=feed).start()
        self.job, self.batch_size, self.group = trainer.job, trainer.state.setup.batch_size, group
        self._deadline = float("inf")
        self.stepper = trainer.stepper
        self.stepper.signals = self._signals

    def batches(self) -> tf.data.Dataset:
        """Endless, and barely shuffled: a full window would hide a slow store for a long time."""
        job, group = self.job, self.group
        return batching.read(
            job,
            job.data.train,
            batching.training_specs(job),
            batch_size=shards.batch_share(self.batch_size, group.rank, group.size),
            shuffle_buffer=min(job.train.shuffle_buffer, 1000),
            shard=(group.rank, group.size),
            epochs=None,
            positions=True,
        )

    def warmed(self, batches: tf.data.Dataset, steps: int) -> Iterator[StepResult]:
        results = self.stepper.steps(batches)
        list(islice(results, steps))
        return results

    def take(self, results: Iterator[StepResult], seconds: float) -> list[StepResult]:
        self._deadline = time.monotonic() + seconds
        taken = [next(results)]
        while not taken[-1].signals.stop:
            taken.append(next(results))
        return taken

    def _signals(self) -> Signals:
        return Signals(stop=time.monotonic() >= self._deadline)


def measure(
    job: Job,
    group: Group,
    seconds: float,
    mixed_precision: bool = False,
    layers: Layers | None = None,
) -> Findings:
    """Every worker of the group must call it. Nothing is written, and the weights are dropped."""
    card = gpu.claim()
    bench = _Bench(job, group, own_feed(mixed_precision), layers)
    kept = bench.batches().take(_KEPT_BATCHES).cache().repeat()
    on_cpu = ops.ops_on("CPU:0", lambda: bench.warmed(kept, _WARM_STEPS))

    from_memory = bench.warmed(kept, _KEPT_BATCHES + 1)
    alone = bench.take(from_memory, seconds / 2)
    tables = ops.table_share(lambda: list(islice(from_memory, _TRACED_STEPS)))

    from_files = bench.warmed(bench.batches(), _WARM_STEPS)
    with ExitStack() as stack:
        watch = stack.enter_context(GpuWatch(card.uuid)) if card else None
        counted, busy = light.data.counters(), time.process_time()
        fed = bench.take(from_files, seconds)
        counted, busy = light.data.counters() - counted, time.process_time() - busy

    communication = _per_example(alone, "communication_seconds")
    computing = _per_example(alone, "seconds") - communication
    rows = sum(result.rows for result in fed)
    return Findings(
        setting=_setting(bench),
        step={
            "waiting for input": max(_per_example(fed, "seconds") - computing - communication, 0),
            "tables": computing * tables,
            "dense layers": computing * (1 - tables),
            "communication": communication,
        },
        reader={
            part: 1e6 * getattr(counted, part) / rows
            for part in ("fetch", "inflate", "parse", "hash")
        },
        fetched_bytes=counted.fetched_bytes * group.size / rows,
        busy_cores=busy / sum(result.seconds for result in fed),
        timeline=_timeline(fed),
        gpu=watch.use().model_copy(update={"fallen_back": on_cpu}) if watch else None,
    )


def _per_example(results: list[StepResult], field: str) -> float:
    seconds = sum(getattr(result, field) for result in results)
    return 1e6 * seconds / sum(result.rows for result in results)


def _timeline(results: list[StepResult]) -> list[tuple[float, float]]:
    ends = np.cumsum([0, *(result.seconds for result in results)])
    times, width = np.linspace(0, ends[-1], _POINTS + 1, retstep=True)
    rows = np.interp(times, ends, np.cumsum([0, *(result.rows for result in results)]))
    return list(zip(times[1:] - width / 2, np.diff(rows) / width, strict=True))


def _setting(bench: _Bench) -> Setting:
    job = bench.job
    files = light.data.list_files(job.data.train)
    format = sources.file_format(job.data) or detect(
        files, job.features, light.data.Options.timeout
    )
    return Setting(
        kind=job.model.kind,
        has_network="network" in bench.stepper.step.model.own_layers(),
        files=len(files),
        format=format if isinstance(format, str) else "csv",
        readers=job.data.readers or light.data.Options.cycle_length,
        batch_size=bench.batch_size,
        workers=bench.group.size,
        cores=len(os.sched_getaffinity(0)),
    )
