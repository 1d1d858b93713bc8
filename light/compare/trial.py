"""Trains one model with one seed, by the same loop and rules as `light.train`."""

import dataclasses
import tempfile
import time
from typing import Any

from light.compare.logistic import Logistic
from light.job import Job
from light.train.checkpoints import Checkpoints
from light.train.loop import Loop
from light.train.trainer import Trainer


def trial(job: Job, logistic: bool = False) -> dict[str, Any]:
    """The metrics of the model that a run would export, and what it cost."""
    started = time.process_time()
    with tempfile.TemporaryDirectory(prefix="light-compare-") as folder:
        checkpoints = Checkpoints(folder, resumable=False)
        trainer = Trainer(job, checkpoints, make_model=Logistic if logistic else None).start()
        state, loop = trainer.state, Loop(trainer)
        state.setup.decays_rare_rows = not logistic  # a linear model has no dense layers to mislead
        with trainer:
            loop.run()
    rows_name, metrics = loop.final_metrics()
    return {
        **dataclasses.asdict(metrics),
        "measured_on": rows_name,
        "best_epoch": state.best_epoch,
        "examples_per_second": state.examples_per_second,
        "cpu_seconds": time.process_time() - started,
    }
