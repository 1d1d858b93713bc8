"""`python -m light.workers`"""

import argparse

from light.cli.command import plain_errors, whole_number
from light.workers.launcher import launch

DESCRIPTION = """Runs a program of your own, one that calls light.train.train, as several workers
on this machine. They listen on loopback only."""


def main() -> None:
    parser = argparse.ArgumentParser("python -m light.workers", description=DESCRIPTION)
    add = parser.add_argument
    add("--restarts", type=whole_number(0), default=0, metavar="N", help="after a lost worker")
    add("workers", type=whole_number(1), help="how many")
    add("program")
    add("arguments", nargs=argparse.REMAINDER)
    flags = parser.parse_args()
    with plain_errors():
        raise SystemExit(launch([flags.program, *flags.arguments], flags.workers, flags.restarts))
