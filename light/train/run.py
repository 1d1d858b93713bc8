"""A whole run: from a job to a folder with an exported model."""

import dataclasses
import gc
import json
from contextlib import ExitStack
from typing import Any

from light import job as jobs
from light import workers
from light.data.stores import AnyPath, atomic, paths
from light.export.publishing import publish
from light.models import ClickModel
from light.train.build import Layers, build_model, build_step
from light.train.checkpoints import Checkpoints
from light.train.display import say, summary
from light.train.feed import Feed, own_feed
from light.train.loop import Loop
from light.train.output import locked, log_folder, write_job
from light.train.plausibility import check_model
from light.train.report import LiveReporter, Reporter
from light.train.start import resume, start
from light.train.state import State


def train(
    job: jobs.Job,
    output: AnyPath,
    layers: Layers | None = None,
    init_from: AnyPath | None = None,
    mixed_precision: bool = False,
) -> dict[str, Any]:
    """Trains and exports the job's model, or resumes doing so. Returns what metrics.json holds.

    In a program that was started as several workers, all of them must call it alike.

    Args:
        job: from `light.job.load` or `light.job.infer`.
        output: the run's folder, on a disk or on HDFS.
        layers: Keras layers of your own, by the stage to put them in: "pre", "mid" or "post".
        init_from: the folder of an earlier run, whose weights to start from.
        mixed_precision: on a GPU, multiply matrices in bfloat16.
    """
    folder, earlier = paths.run_folder(output), paths.run_folder(init_from) if init_from else None
    feed = own_feed(mixed_precision)
    group = workers.join()
    with group.together(), ExitStack() as held:
        if group.is_chief:
            held.enter_context(locked(folder))
        model = build_model(job, layers)
        state, metrics = _fit(job, model, folder, earlier, group, feed)
        gc.collect()  # the optimizer's state makes room for the check of the export
        return group.broadcast(dict, lambda: _export(model, state, metrics, folder))


def _fit(
    job: jobs.Job,
    model: ClickModel,
    output: str,
    init_from: str | None,
    group: workers.Group,
    feed: Feed,
) -> tuple[State, dict[str, Any]]:
    step, checkpoints = build_step(job, model), Checkpoints(paths.join(output, "checkpoints"))
    state = group.broadcast(
        State, lambda: resume(job, step, checkpoints) or start(job, step, init_from)
    )
    group.copy_from_chief(step.variables)
    earlier_epochs = len(state.epochs)
    with ExitStack() as stack:
        reporter = Reporter()
        if group.is_chief:
            write_job(state.job, output)
            reporter = LiveReporter(
                stack.enter_context(log_folder(paths.join(output, "tensorboard")))
            )
        loop = Loop(state, step, checkpoints, reporter, group, feed)
        loop.run()
    rows_name, metrics = loop.final_metrics(eval_is_current=state.best_epoch > earlier_epochs)
    if group.is_chief:
        kept = summary(rows_name, metrics)
        say(f"Keeping epoch {state.best_epoch}: {kept} on {metrics.rows:,} rows")
        if state.held_back_rows:
            say(f"It was then trained on the {state.held_back_rows:,} held-back rows.")
    check_model(loop, metrics if rows_name == "eval" else None)
    return state, {
        **dataclasses.asdict(metrics),
        "measured_on": rows_name,
        "examples": state.examples,
        "examples_per_second": state.examples / state.seconds,
        "steps": state.steps,
        "batch_size": state.plan.batch_size,
        "workers": group.size,
        "communication_seconds_per_step": state.communication_seconds / state.steps,
        "communication_bytes_per_step": state.communication_bytes / state.steps,
        "best_epoch": state.best_epoch,
        "epochs": [epoch.model_dump() for epoch in state.epochs],
    }


def _export(
    model: ClickModel, state: State, metrics: dict[str, Any], output: str
) -> dict[str, Any]:
    assert state.plan.listing is not None
    # The export is tried on raw rows, which must not come from a file that landed meanwhile.
    on_file = state.model_copy(deep=True)
    on_file.job.data.train = [max(state.plan.listing.train, key=lambda file: file.size).url]
    path = publish(model, on_file.manifest(), paths.join(output, "model"))
    metrics = metrics | {"model": f"model/{paths.name(path)}"}
    atomic.write_text(paths.join(output, "metrics.json"), json.dumps(metrics, indent=2) + "\n")
    say(f"Exported to {path}")
    return metrics
