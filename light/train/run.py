"""A whole run: from a job to a folder with an exported model."""

import dataclasses
import fcntl
import gc
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from light import job as jobs
from light.errors import InputError
from light.models import ClickModel
from light.train import atomic
from light.train.build import Layers, build_model, build_step
from light.train.checkpoints import Checkpoints
from light.train.display import say, summary
from light.train.export import publish
from light.train.loop import Loop
from light.train.report import LiveReporter
from light.train.start import resume, start
from light.train.state import State

Folder = str | os.PathLike[str]


def train(
    job: jobs.Job, output: Folder, layers: Layers | None = None, init_from: Folder | None = None
) -> dict[str, Any]:
    """Trains and exports the job's model, or resumes doing so. Returns what metrics.json holds.

    Args:
        job: from `light.job.load` or `light.job.infer`.
        output: the run's folder.
        layers: Keras layers of your own, by the stage to put them in: "pre", "mid" or "post".
        init_from: the folder of an earlier run, whose weights to start from.
    """
    output = Path(output)
    with _locked(output):
        model = build_model(job, layers)
        state, metrics = _fit(job, model, output, Path(init_from) if init_from else None)
        gc.collect()  # the optimizer's state makes room for the check of the export
        path = publish(model, state, output / "model")
        metrics["model"] = str(path.relative_to(output))
        atomic.write_text(output / "metrics.json", json.dumps(metrics, indent=2) + "\n")
    say(f"Exported to {path}")
    return metrics


def _fit(
    job: jobs.Job, model: ClickModel, output: Path, init_from: Path | None
) -> tuple[State, dict[str, Any]]:
    step, checkpoints = build_step(job, model), Checkpoints(output / "checkpoints")
    state = resume(job, step, checkpoints) or start(job, step, init_from)
    _write_job(job, output / "job.yaml")
    earlier_epochs = len(state.epochs)
    loop = Loop(state, step, checkpoints, LiveReporter(output / "tensorboard"))
    loop.run()
    rows_name, metrics = loop.final_metrics(eval_is_current=state.best_epoch > earlier_epochs)
    say(f"Keeping epoch {state.best_epoch}: {summary(rows_name, metrics)} on {metrics.rows:,} rows")
    return state, {
        **dataclasses.asdict(metrics),
        "measured_on": rows_name,
        "examples": state.examples,
        "examples_per_second": state.examples / state.seconds,
        "steps": state.steps,
        "batch_size": state.plan.batch_size,
        "best_epoch": state.best_epoch,
        "epochs": [epoch.model_dump() for epoch in state.epochs],
    }


def _write_job(job: jobs.Job, path: Path) -> None:
    """Records the job. A file that says something else may hold the user's edits, so it is kept."""
    if path.exists():
        try:
            if jobs.load(path) == job:
                return
        except InputError:
            pass
        number = 1
        while (kept := path.with_suffix(f".{number}.yaml")).exists():
            number += 1
        path.rename(kept)
        say(f"The earlier {path} is now {kept.name}.")
    atomic.write_text(path, jobs.dump(job))


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Keeps other runs out of the folder. The lock ends with the process, however that ends."""
    if folder.is_file():
        raise InputError(f"--output must be a folder, but {folder} is a file.")
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / ".lock", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"Another run is using {folder}. Choose another --output.") from None
        yield
