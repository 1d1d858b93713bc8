"""`light predict`"""

import argparse
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from light.cli.command import plain_errors, start_tensorflow
from light.export import versions


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "light predict",
        description="Writes a model's score for each row of a log, with its file and row.",
    )
    add = parser.add_argument
    add("model", type=Path, metavar="DIR/model", help="or one version in it")
    add("--data", nargs="+", action="extend", required=True, metavar="FILES", help="the log")
    add("--output", type=Path, required=True, metavar="scores.parquet")
    several: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    add("--keep", **several, metavar="COLUMN", help="columns of the log to write beside the scores")
    flags = parser.parse_args(arguments)
    with plain_errors():
        export = versions.newest(flags.model)
        start_tensorflow()
        from light.cli.progress import Bar
        from light.predict.scoring import predict

        started = time.perf_counter()
        with Bar() as bar:
            rows = predict(export, flags.data, flags.output, flags.keep, bar.advance)
        seconds = time.perf_counter() - started
        print(f"Wrote {rows:,} scores by {export} to {flags.output} in {seconds:.1f} s.")
