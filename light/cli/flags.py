"""The flags that commands share: those that name a job or change it, and those of the machine."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from light import job as jobs
from light.cli.command import say, while_tensorflow_starts, whole_number
from light.data import sampling
from light.errors import InputError
from light.job.file import absolute
from light.logs.shared_scan import SharedScan

_SECTIONS = {
    "data": ("train", "valid", "eval", "label", "request", "weight", "negative_rate"),
    "model": ("kind",),
    "train": ("epochs", "batch_size", "seed", "expect"),
}


def add_job_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("job", nargs="?", type=Path, metavar="JOB.yaml", help="a job file")
    several: dict[str, Any] = {"nargs": "+", "action": "extend"}
    add = parser.add_argument_group("the log (flags override the job file)").add_argument
    add(
        "--data",
        dest="train",
        **several,
        metavar="FILES",
        help="paths, folders, globs or URLs to train on",
    )
    add("--valid", **several, metavar="FILES", help="rows that pick the epoch to export")
    add("--eval", **several, metavar="FILES", help="rows to report on; they pick nothing")
    add("--label", metavar="COLUMN", help="1 for a click, else 0")
    add("--request", metavar="COLUMN", help="adjacent rows with one value of it are one request")
    add("--weight", metavar="COLUMN", help="each row's weight in the loss")
    add("--negative-rate", type=float, metavar="SHARE", help="the share of non-clicks kept")
    add("--ignore", **several, metavar="COLUMN", default=[], help="columns to leave out")
    add = parser.add_argument_group("training").add_argument
    add("--epochs", type=int, metavar="N", help="default: until held-back rows stop improving")
    add("--batch-size", type=int, metavar="N", help="default: by the size of the log")
    add_layers_flag(add)


def add_layers_flag(add: Callable[..., Any]) -> None:
    add("--layers", type=Path, metavar="FILE.py", help="Keras layers of your own, or a network")


def add_machine_flags(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("workers and GPUs")
    add = group.add_argument
    add("--workers", type=whole_number(1), metavar="N", help="processes on this machine")
    add("--gpu-memory", metavar="SIZE", help="for each worker, like 40%% or 6GiB")
    add("--mixed-precision", action="store_true", help="on a GPU, multiply matrices in bfloat16")
    return group


def job_from(
    flags: argparse.Namespace, template: Path | None = None, scan: SharedScan | None = None
) -> jobs.Job:
    """The job that the flags ask for: from their job file, else `template`, else inferred.

    Inference leaves its scan of the log in `scan`.
    """
    overrides = {
        section: {key: value for key in keys if (value := getattr(flags, key, None)) is not None}
        for section, keys in _SECTIONS.items()
    }
    for split in {"train", "valid", "eval"} & overrides["data"].keys():
        overrides["data"][split] = absolute(overrides["data"][split], Path.cwd())
    if not flags.job and not flags.train:
        raise InputError("Name a job file, or the log with --data FILES --label COLUMN.")
    if flags.job:
        return jobs.load(flags.job, overrides, flags.ignore)
    if template:  # its features and model, but not its files
        overrides["data"] = {"valid": None, "eval": None} | overrides["data"]
        still_there = jobs.load(template).features.keys() & flags.ignore
        return jobs.load(template, overrides, still_there)
    if not flags.label:
        raise InputError("--data needs --label, the column that says which rows are clicks.")
    return _infer(overrides, flags.ignore, scan)


def _infer(
    overrides: dict[str, dict[str, Any]], ignore: list[str], scan: SharedScan | None
) -> jobs.Job:
    # A stand-in feature lets mistakes in the flags show before any data is read.
    stand_in = {"features": {"": {"group": "ad", "kind": "number"}}}
    data = jobs.validate(stand_in, overrides, source="The flags").data

    def look() -> tuple[jobs.Inference, int]:
        found = (scan or SharedScan()).make(data)
        rows = sampling.without_outer_folders(found.table, found.schemaless, data.train)
        rows = sampling.typed(rows.filter(found.is_fair), found.schemaless)
        return jobs.infer(rows, data, ignore, overrides), len(rows)

    inference, rows = while_tensorflow_starts(look)
    say(f"The job, inferred from {rows:,} rows:\n\n{jobs.dump(inference.job)}")
    for name, reason in inference.left_out.items():
        say(f'Left out "{name}": {reason}.')
    return inference.job
