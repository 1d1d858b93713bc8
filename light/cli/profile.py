"""`light profile`"""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console

from light.cli import machine
from light.cli.command import plain_errors, start_tensorflow, whole_number
from light.cli.flags import add_job_flags, add_machine_flags, job_from
from light.job import Job
from light.profile import report
from light.profile.advice import advise
from light.profile.findings import Findings
from light.train.layers import source_of


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "light profile",
        usage="light profile JOB.yaml [--output PAGE] [--workers N] [--layers FILE.py]",
        description="Runs a job briefly, names its bottleneck and says what to change.",
    )
    add = parser.add_argument
    add("--output", type=Path, default="profile.html", metavar="PAGE", help="default: %(default)s")
    add("--json", type=Path, metavar="FILE", help="also write the figures here")
    add("--seconds", type=whole_number(1), default=6, metavar="N", help="default: %(default)s")
    add_job_flags(parser)
    add_machine_flags(parser)
    parser.set_defaults(restarts=0)
    return parser.parse_args(arguments)


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    flags = parse(arguments)
    with plain_errors():
        if flags.job:
            job_from(flags)  # a mistake shows before any worker starts
        if flags.layers:
            source_of(flags.layers)
        if machine.must_launch(flags):
            raise SystemExit(machine.launch("light.profile", flags, arguments))
        with machine.joined(flags) as group:
            job = group.broadcast(Job, lambda: job_from(flags))
            start_tensorflow()
            from light.profile.measure import measure

            findings = measure(job, group, flags.seconds, flags.mixed_precision, flags.layers)
            if group.is_chief:
                _publish(findings, flags)


def _publish(findings: Findings, flags: argparse.Namespace) -> None:
    report.show(findings, Console(markup=False, highlight=False))
    title = str(flags.job or ", ".join(flags.train))
    flags.output.write_text(report.page(findings, title), encoding="utf-8")
    print(f"\nThe charts are in {flags.output}")
    if flags.json:
        verdict = {"bottleneck": findings.bottleneck, "advice": advise(findings)}
        rate = {"examples_per_second": findings.examples_per_second}
        flags.json.write_text(json.dumps(verdict | rate | findings.model_dump(), indent=2) + "\n")
