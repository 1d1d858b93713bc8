"""`python -m benchmarks`"""

import argparse
import json
import pkgutil
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from subprocess import CalledProcessError

from rich.console import Console

from benchmarks import report, suites
from benchmarks.harness import DOCS, Row
from benchmarks.runner import in_own_process
from light.cli.command import plain_errors, start_tensorflow

SUITES = [module.name for module in pkgutil.iter_modules(suites.__path__)]
QUICK = ["ops", "input", "inflate", "hdfs", "coarse", "attention", "pcdf", "serving"]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description="Light beside its peers.")
    add = parser.add_argument
    add("suites", nargs="*", metavar="suite", help=f"of {', '.join(SUITES)}")
    add("--quick", action="store_true", help="the main rows on less data, and no plots")
    add("--data", nargs="+", metavar="FILES", help="time the reader on these files instead")
    add("--json", type=Path, default="build/benchmarks.json", help="default: %(default)s")
    flags = parser.parse_args()
    if unknown := set(flags.suites) - set(SUITES):
        parser.error(f"no suite {', '.join(unknown)}; there are {', '.join(SUITES)}")
    return flags


def main() -> None:
    flags, results = parse(), {}

    def record(name: str, rows: list[Row]) -> None:
        Console(width=160).print(report.table(name, rows))
        results[name] = rows
        timings = {suite: list(map(asdict, rows)) for suite, rows in results.items()}
        flags.json.parent.mkdir(parents=True, exist_ok=True)
        flags.json.write_text(json.dumps(timings, indent=1))

    if flags.data:
        with plain_errors():
            start_tensorflow()
            from benchmarks import own_data

            return record("your files", own_data.run(flags.data))
    chosen = flags.suites or (QUICK if flags.quick else SUITES)
    for name in chosen:
        with suppress(CalledProcessError):  # it has said why, and the others may still run
            record(name, in_own_process(name, flags.quick))
    if failed := [name for name in chosen if name not in results]:
        raise SystemExit(f"error: these suites failed: {', '.join(failed)}")
    if not flags.quick and not flags.suites:
        report.plot_headlines(results, DOCS / "speed.png")


if __name__ == "__main__":
    main()
