"""`light train`"""

import argparse
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from light import workers
from light.cli import machine
from light.cli.command import plain_errors, say, start_tensorflow, whole_number
from light.cli.flags import add_job_flags, add_machine_flags, job_from
from light.data.stores import paths
from light.errors import InputError
from light.job import Job
from light.job.schema import ModelKind
from light.logs.shared_scan import SharedScan
from light.train.layers import source_of

USAGE = """light train
       light train --data FILES --label COLUMN [--request COLUMN] --output DIR
       light train JOB.yaml --output DIR [--follow]"""
DESCRIPTION = """Trains a click model and exports it. With no log it trains on a simulated one;
with no job file it infers the job. The same command run again resumes."""


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("light train", USAGE, DESCRIPTION)
    add = parser.add_argument
    add("--output", metavar="DIR", help="gets the job, checkpoints, metrics and model; may be HDFS")
    add("--model", dest="kind", choices=get_args(ModelKind), help="default: pcdf")
    add("--seed", type=int, metavar="N", help="default: 0")
    add("--init-from", metavar="DIR", help="start from what an earlier run learnt")
    add("--follow", action="store_true", help="go on training on files as they arrive")
    add(
        "--expect",
        action="append",
        choices=["uncalibrated", "perfect"],
        help="export the model even if it is that",
    )
    add_job_flags(parser)
    add = add_machine_flags(parser).add_argument
    add("--restarts", type=whole_number(0), metavar="N", help="times to resume after losing one")
    return parser.parse_args(arguments)


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    flags = parse(arguments)
    with plain_errors():
        _check(flags)
        if machine.must_launch(flags):
            if not flags.output:  # a restart must find the same folder
                arguments = ["--output", _demo_folder(), *arguments]
            raise SystemExit(machine.launch("light.train", flags, arguments))
        with machine.joined(flags) as group:
            _train(flags, group)


def _is_demo(flags: argparse.Namespace) -> bool:
    return not (flags.job or flags.train or flags.label)


def _check(flags: argparse.Namespace) -> None:
    """Finds the mistakes that need neither TensorFlow nor other workers."""
    if flags.job:
        job_from(flags)
    if flags.layers:
        source_of(flags.layers)
    if flags.output:
        paths.run_folder(flags.output)
    elif not _is_demo(flags):
        raise InputError("--output DIR is needed: the folder for the run's results.")
    if flags.follow and _is_demo(flags):
        raise InputError("--follow needs a log to follow: name a job file, or --data FILES.")
    if flags.follow and max(flags.workers or 1, workers.placement().size) > 1:
        raise InputError(
            "--follow runs on one worker. Train on the backlog with several and without --follow; "
            "then add --follow, with one worker and the same --output, to go on from there."
        )


def _train(flags: argparse.Namespace, group: workers.Group) -> None:
    demo = _is_demo(flags)
    flags.output = group.broadcast(str, lambda: flags.output or _demo_folder())
    scan = None if flags.follow else SharedScan()
    job = group.broadcast(Job, lambda: _simulated_job(flags) if demo else _job(flags, scan))
    start_tensorflow()
    from light.cli.progress import ProgressBar
    from light.logs import simulator
    from light.train import follow, train

    options = {"init_from": flags.init_from, "mixed_precision": flags.mixed_precision}
    options["layers"] = flags.layers
    if flags.follow:
        follow(job, flags.output, **options)
    else:
        train(job, flags.output, **options, reporter=ProgressBar(), scan=scan)
    if demo and group.is_chief:
        best = simulator.best_auc(flags.job.parent)
        say(f"The best possible AUC on these eval rows is {best:.4f}.")


def _job(flags: argparse.Namespace, scan: SharedScan | None = None) -> Job:
    template = paths.join(paths.run_folder(flags.init_from or flags.output), "job.yaml")
    if flags.init_from and not paths.exists(template):
        raise InputError(f"--init-from: {flags.init_from} is not the folder of a run.")
    # A log that has grown since would be inferred to be another job.
    has_begun = flags.follow or paths.numbered(paths.join(flags.output, "checkpoints"))
    if not (flags.init_from or (has_begun and paths.exists(template))):
        return job_from(flags, scan=scan)
    with paths.on_disk(template) as path:
        return job_from(flags, path)


def _simulated_job(flags: argparse.Namespace) -> Job:
    from light.logs import simulator

    folder = paths.join(paths.run_folder(flags.output), "data")
    if not paths.is_local(folder):
        raise InputError("The simulated log is written into --output, which must be on a disk.")
    say(f"No log was given, so here is a simulated one: {folder}")
    flags.job = simulator.simulate(Path(folder))
    return _job(flags)


def _demo_folder() -> str:
    return tempfile.mkdtemp(prefix="light-demo-")
