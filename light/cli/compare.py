"""`light compare`"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich.console import Console

from light.cli.command import plain_errors, say, start_tensorflow, whole_number
from light.cli.flags import add_job_flags, job_from
from light.compare.table import table
from light.compare.variants import LOGISTIC, MODELS, changed, obstacle, variants
from light.data.stores import atomic
from light.errors import InputError
from light.train.layers import make_layers


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "light compare",
        usage="light compare JOB.yaml [--seeds N] [--models NAME ...] [--ablate]",
        description="Trains each kind of model on one job, over several seeds, and compares them.",
    )
    add = parser.add_argument
    add("--seeds", type=whole_number(1), default=3, metavar="N", help="for each model (default: 3)")
    add("--models", nargs="+", choices=MODELS, default=MODELS, help="default: all")
    add("--ablate", action="store_true", help="also pcdf without long history, and without organic")
    add("--json", type=Path, metavar="FILE", help="also write each run's figures here")
    add_job_flags(parser)
    flags = parser.parse_args(arguments)
    with plain_errors():
        _compare(flags)


def _compare(flags: argparse.Namespace) -> None:
    job = job_from(flags)
    if job.train.epochs and not (job.data.eval or job.data.valid):
        raise InputError("A comparison needs rows that were not trained on: add --eval FILES.")
    skipped = {model: reason for model in flags.models if (reason := obstacle(job, model))}
    for model, reason in skipped.items():
        say(f"Leaving out {model}: {reason}.")
    jobs = variants(job, [model for model in flags.models if model not in skipped], flags.ablate)
    if not jobs:
        raise InputError("No model is left to compare.")

    start_tensorflow()
    from light.cli.progress import ProgressBar
    from light.compare.trial import trial

    make_layers(flags.layers)  # a mistake shows before the first model has trained
    results: dict[str, list[dict[str, Any]]] = {name: [] for name in jobs}
    for seed in range(job.train.seed, job.train.seed + flags.seeds):
        for name, variant in jobs.items():
            seeded = changed(variant, train={"seed": seed})
            bar = ProgressBar(f"{name}, seed {seed}: ")
            result = trial(seeded, name == LOGISTIC, flags.layers, bar)
            results[name].append({"seed": seed, **result})
            say(f"{name}, seed {seed}: done in {result['cpu_seconds']:.0f} CPU-seconds")
            if flags.json:
                atomic.write_text(flags.json, json.dumps(results, indent=1))
    Console(width=140, highlight=False).print(table(results))
    say(f"On {result['rows']:,} {result['measured_on']} rows; means of {flags.seeds} seeds.")
