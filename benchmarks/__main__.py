"""Runs each suite in a process of its own, pinned to the cores that it asks for."""

import argparse
import json
import multiprocessing
import pkgutil
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from pathlib import Path

from rich.console import Console

from benchmarks import report, suites
from benchmarks.harness import run_suite

SUITES = [module.name for module in pkgutil.iter_modules(suites.__path__)]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description="Light beside its peers.")
    parser.add_argument("suites", nargs="*", metavar="suite", help=f"of {', '.join(SUITES)}")
    parser.add_argument("--quick", action="store_true", help="less data and fewer rows")
    parser.add_argument("--json", type=Path, help="also write every timing to this file")
    args = parser.parse_args()
    if unknown := set(args.suites) - set(SUITES):
        parser.error(f"no suite {', '.join(unknown)}; there are {', '.join(SUITES)}")

    results = {}
    for name in args.suites or SUITES:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            rows = process.submit(run_suite, name, args.quick).result()
        Console(width=140).print(report.table(name, rows))
        results[name] = [asdict(row) for row in rows]
        if args.json:
            args.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
