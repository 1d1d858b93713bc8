"""Light's side of the benchmarks with several processes: the trainer's own steps, from files."""

import time
from collections.abc import Callable
from typing import NamedTuple

from benchmarks.steps import BATCH, DIM
from benchmarks.workloads import BUCKETS, COARSE, LABEL
from light import gpu, workers
from light import job as jobs
from light.logs import batching
from light.train.feed import own_feed
from light.train.report import Reporter
from light.train.state import State
from light.train.step_result import StepResult
from light.train.trainer import Trainer


class Pass(NamedTuple):
    """One worker's account of one pass over the log."""

    steps: list[StepResult]
    cpu_seconds: float

    @property
    def rows(self) -> int:
        return sum(step.rows for step in self.steps)


class _Steps(Reporter):
    def __init__(self) -> None:
        self.results: list[StepResult] = []

    def step(self, state: State, result: StepResult) -> None:
        self.results.append(result)


def coarse_job(files: list[str], buckets: int | None = BUCKETS) -> jobs.Job:
    """Without id dropout, which would spare Light some of the rows that its peers update."""
    ids = {"group": "ad", "kind": "id", "buckets": buckets}
    number = {"group": "ad", "kind": "number"}
    features = dict.fromkeys(COARSE.ids, ids) | dict.fromkeys(COARSE.lists, ids | {"kind": "ids"})
    return jobs.validate(
        {
            "data": {"train": files, "label": LABEL},
            "features": features | dict.fromkeys(COARSE.numbers, number),
            "model": {"kind": "coarse", "dim": DIM, "id_dropout": 0},
        }
    )


def trainer(job: jobs.Job, gpu_memory: str | None = None) -> Callable[[], Pass]:
    """Unless the job says otherwise, the workers together take `BATCH` rows a step."""
    gpu.claim(gpu_memory)
    group = workers.join()
    light_trainer = Trainer(job, group=group, feed=own_feed()).start()
    job = light_trainer.job
    specs = batching.training_specs(job)
    options = {
        "batch_size": (job.train.batch_size or BATCH) // group.size,
        "shard": (group.rank, group.size),
    }
    batches = batching.read(job, job.data.train, specs, positions=True, **options)

    def one_pass() -> Pass:
        light_trainer.reporter = taken = _Steps()
        started = time.process_time()
        light_trainer.learn(lambda shard, start: batches)
        light_trainer.state.current_pass = None
        return Pass(taken.results, time.process_time() - started)

    return one_pass
