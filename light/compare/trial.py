"""Trains one model with one seed, by the same loop and rules as `light.train`."""

import dataclasses
import tempfile
import time
from typing import Any

from light.compare.logistic import Logistic
from light.job import Job
from light.train.checkpoints import Checkpoints
from light.train.layers import Layers, make_layers
from light.train.loop import Loop
from light.train.report import Reporter
from light.train.trainer import Trainer


def trial(
    job: Job, logistic: bool = False, layers: Layers | None = None, reporter: Reporter | None = None
) -> dict[str, Any]:
    """The metrics of the model that a run would export, and what it cost.

    A "pre" layer is left out of the kinds that have no such stage.
    """
    own = make_layers(None if logistic else layers, job.train.seed)
    if job.model.kind != "pcdf":
        own.pop("pre", None)
    started = time.process_time()
    with tempfile.TemporaryDirectory(prefix="light-compare-") as folder:
        checkpoints = Checkpoints(folder, resumable=False)
        make_model = Logistic if logistic else None
        trainer = Trainer(job, checkpoints, layers=own, make_model=make_model).start()
        trainer.reporter = reporter or Reporter()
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
