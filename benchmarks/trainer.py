"""Light's side of the benchmarks with several processes: the trainer's own steps, from files."""

import time
from collections.abc import Callable
from typing import NamedTuple

from benchmarks.steps import BATCH, DIM
from benchmarks.workloads import BUCKETS, COARSE, LABEL
from light import gpu, workers
from light import job as jobs
from light.logs import batching
from light.train.build import build_model, build_step
from light.train.feed import own_feed
from light.train.loop import stepper_for
from light.train.step_result import Signals, StepResult


class Pass(NamedTuple):
    """One worker's account of one pass over the log."""

    steps: list[StepResult]
    cpu_seconds: float

    @property
    def rows(self) -> int:
        return sum(step.rows for step in self.steps)


def coarse_job(files: list[str]) -> jobs.Job:
    """Without id dropout, which would spare Light some of the rows that its peers update."""
    ids = {"group": "ad", "kind": "id", "buckets": BUCKETS}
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
    stepper = stepper_for(group)(job, build_step(job, build_model(job)), Signals, own_feed())
    specs = batching.training_specs(job)
    options = {
        "batch_size": (job.train.batch_size or BATCH) // group.size,
        "shard": (group.rank, group.size),
    }
    batches = batching.read(job, job.data.train, specs, positions=True, **options)

    def one_pass() -> Pass:
        started = time.process_time()
        steps = [*stepper.steps(batches), *stepper.last_steps()]
        return Pass(steps, time.process_time() - started)

    return one_pass
