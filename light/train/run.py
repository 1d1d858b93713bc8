"""A whole run: from a job to a folder with an exported model."""

import dataclasses
import json
import logging
from contextlib import ExitStack
from typing import Any

from light import job as jobs
from light import workers
from light.data.stores import AnyPath, atomic, paths
from light.export.publishing import publish
from light.logs.shared_scan import SharedScan
from light.train.checkpoints import Checkpoints
from light.train.feed import own_feed
from light.train.layers import Layers
from light.train.loop import Loop
from light.train.output import locked, log_folder, write_job
from light.train.plausibility import check_model
from light.train.report import LogReporter, Reporter
from light.train.trainer import Trainer

log = logging.getLogger(__name__)


def train(
    job: jobs.Job,
    output: AnyPath,
    layers: Layers | None = None,
    init_from: AnyPath | None = None,
    mixed_precision: bool = False,
    *,
    reporter: Reporter | None = None,
    scan: SharedScan | None = None,
) -> dict[str, Any]:
    """Trains and exports the job's model, or resumes doing so. Returns what metrics.json holds.

    In a program that was started as several workers, all of them must call it alike.
    It prints nothing, and logs to the logger "light". On SIGTERM it saves, and raises SystemExit.

    Args:
        job: from `light.job.load` or `light.job.infer`.
        output: the run's folder, on a disk or on HDFS.
        layers: Keras layers of your own, by the stage to put them in: "pre", "mid", "post", or
            "network" in place of the mid stage's perceptron. Or a function that returns them, or
            the path of a file as `--layers` takes it.
        init_from: the folder of an earlier run, whose weights to start from.
        mixed_precision: on a GPU, multiply matrices in bfloat16.
        reporter: on the chief, is told of each step, epoch and checkpoint.
        scan: the one that the job was inferred from, which spares a second look at the log.
    """
    folder, earlier = paths.run_folder(output), paths.run_folder(init_from) if init_from else None
    feed = own_feed(mixed_precision)
    group = workers.join()
    with group.together(), ExitStack() as held:
        if group.is_chief:
            held.enter_context(locked(folder))
        checkpoints = Checkpoints(paths.join(folder, "checkpoints"))
        trainer = Trainer(job, checkpoints, earlier, layers=layers, group=group, feed=feed)
        held.enter_context(trainer)
        metrics = _fit(trainer.start(scan), folder, reporter or Reporter())
        return group.broadcast(dict, lambda: _export(trainer, metrics, folder))


def _fit(trainer: Trainer, output: str, reporter: Reporter) -> dict[str, Any]:
    """Trains, and checks that the model is fit to export. Returns its metrics."""
    state, group = trainer.state, trainer.group
    earlier_epochs = len(state.epochs)
    with ExitStack() as stack:
        if group.is_chief:
            write_job(state.job, output)
            logs = stack.enter_context(log_folder(paths.join(output, "tensorboard")))
            trainer.reporter = LogReporter(logs, reporter)
        loop = Loop(trainer)
        loop.run()
    rows_name, metrics = loop.final_metrics(eval_is_current=state.best_epoch > earlier_epochs)
    if group.is_chief:
        kept = metrics.summary(rows_name)
        log.info(f"Keeping epoch {state.best_epoch}: {kept} on {metrics.rows:,} rows")
        if state.held_back_rows:
            log.info(f"It was then trained on the {state.held_back_rows:,} held-back rows.")
    check_model(loop, metrics if rows_name == "eval" else None)
    return {
        **dataclasses.asdict(metrics),
        "measured_on": rows_name,
        "examples": state.examples,
        "examples_per_second": state.examples_per_second,
        "steps": state.steps,
        "batch_size": state.setup.batch_size,
        "workers": group.size,
        "communication_seconds_per_step": state.communication_seconds / state.steps,
        "communication_bytes_per_step": state.communication_bytes / state.steps,
        "best_epoch": state.best_epoch,
        "epochs": [epoch.model_dump() for epoch in state.epochs],
    }


def _export(trainer: Trainer, metrics: dict[str, Any], output: str) -> dict[str, Any]:
    model, state = trainer.step.model, trainer.state
    # The export is tried on raw rows, which must not come from a file that landed meanwhile.
    on_file = state.model_copy(deep=True)
    on_file.job.data.train = [max(state.setup.listing.train, key=lambda file: file.size).url]
    path = publish(model, on_file.manifest(), paths.join(output, "model"))
    trainer.wait_for_save()
    metrics = metrics | {"model": f"model/{paths.name(path)}"}
    atomic.write_text(paths.join(output, "metrics.json"), json.dumps(metrics, indent=2) + "\n")
    log.info(f"Exported to {path}")
    return metrics
