"""`light tune`"""

import argparse
import shlex
from collections.abc import Sequence

from light.cli.command import plain_errors, say, start_tensorflow, whole_number
from light.cli.flags import add_job_flags, job_from
from light.data.stores import paths
from light.logs.shared_scan import SharedScan
from light.train.layers import source_of


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "light tune",
        usage="light tune JOB.yaml [--trials N] --output DIR",
        description="Searches for better settings of a job. The same command run again goes on.",
    )
    add = parser.add_argument
    add("--trials", type=whole_number(1), default=30, metavar="N", help="in all (default: 30)")
    add("--output", required=True, metavar="DIR", help="gets the best job, and every trial")
    add("--fix", nargs="+", action="extend", default=[], metavar="KEY", help="keys not to search")
    add("--seed", type=int, metavar="N", help="of the search and of each trial (default: 0)")
    add_job_flags(parser)
    flags = parser.parse_args(arguments)
    with plain_errors():
        if flags.layers:
            source_of(flags.layers)
        job = job_from(flags, scan=(scan := SharedScan()))
        start_tensorflow()
        from light.cli.progress import ProgressBar
        from light.tune.search import tune

        tune(
            job,
            flags.output,
            flags.trials,
            flags.layers,
            flags.fix,
            reporter_for=lambda title: ProgressBar(f"{title}: "),
            scan=scan,
        )
        layers = ["--layers", str(flags.layers)] if flags.layers else []
        command = ["light", "train", paths.join(flags.output, "job.yaml"), *layers]
        say(f"To train it: {shlex.join(command)} --output DIR")
