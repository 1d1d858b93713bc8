"""`python -m light.train`"""

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from light.command import plain_errors, start_tensorflow
from light.errors import InputError
from light.job.schema import ModelKind
from light.train.display import say
from light.train.flags import add_job_flags, job_from

USAGE = """python -m light.train
       python -m light.train --data FILES --label COLUMN [--request COLUMN] --output DIR
       python -m light.train JOB.yaml --output DIR"""
DESCRIPTION = """Trains a click model and exports it. With no log it trains on a simulated one;
with no job file it infers the job. The same command run again resumes."""


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m light.train", USAGE, DESCRIPTION)
    add = parser.add_argument
    add("--output", type=Path, metavar="DIR", help="gets the job, checkpoints, metrics and model")
    add("--model", dest="kind", choices=get_args(ModelKind), help="default: pcdf")
    add("--seed", type=int, metavar="N", help="default: 0")
    add("--init-from", type=Path, metavar="DIR", help="start from what an earlier run learnt")
    add_job_flags(parser)
    return parser.parse_args(arguments)


def main(arguments: Sequence[str] | None = None) -> None:
    flags = parse(arguments)
    with plain_errors():
        if flags.job or flags.train or flags.label:
            _train(flags)
        else:
            _demo(flags)


def _train(flags: argparse.Namespace) -> None:
    needs_output = InputError("--output DIR is needed: the folder for the run's results.")
    if flags.output is None and not flags.job:
        raise needs_output
    template = flags.init_from and flags.init_from / "job.yaml"
    if template and not template.exists():
        raise InputError(f"--init-from: {flags.init_from} is not the folder of a run.")
    job = job_from(flags, template)
    if flags.output is None:
        raise needs_output
    start_tensorflow()
    from light.train.run import train

    train(job, flags.output, init_from=flags.init_from)


def _demo(flags: argparse.Namespace) -> None:
    from light.train import simulator

    flags.output = flags.output or Path(tempfile.mkdtemp(prefix="light-demo-"))
    folder = flags.output / "data"
    say(f"No log was given, so here is a simulated one: {folder}")
    flags.job = simulator.simulate(folder)
    _train(flags)
    say(f"The best possible AUC on these eval rows is {simulator.best_auc(folder):.4f}.")
