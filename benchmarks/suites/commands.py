"""Each command as a user runs it, start-up included, on two cores and on small and large logs."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.harness import Row, rate
from benchmarks.workloads import ADS, CRUMBS, LABEL, WIDE
from light.cli.main import COMMANDS

CORES = 2
SMALL = replace(CRUMBS, name="small", parts=1, rows_per_file=2000)
TWO = "pcdf", "logistic"
LOGS = {
    "2,000 rows": (SMALL, "parquet"),
    "400,000 rows of CSV": (ADS, "csv"),
    "8,192 rows of 1,000 features": (WIDE, "gzip"),
}


def timed(work: str, rounds: int, *arguments: object, fresh: Path | None = None) -> Row:
    """Until the command ends, or a server says that it listens. `fresh` is removed each time."""
    command = [sys.executable, *map(str, arguments)]

    def run() -> int:
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            if any("gRPC on" in line for line in process.stdout):
                process.kill()
            elif process.wait():
                raise subprocess.CalledProcessError(process.returncode, command)
        return 1

    rates = []
    for _ in range(rounds):
        if fresh:
            shutil.rmtree(fresh, ignore_errors=True)
        rates.append(rate(run))
    return Row(work, "ms", {"wall time": rates}, {})


def run(quick: bool) -> Iterator[Row]:
    rounds, light = 1 if quick else 3, ("-m", "light")
    yield timed("import tensorflow", rounds, "-c", "import tensorflow")
    for command in COMMANDS:
        yield timed(f"light {command} --help", rounds, *light, command, "--help")
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "run")
        job, model = output / "job.yaml", output / "model"
        for name, (log, kind) in LOGS.items():
            data = "--data", *log.files(kind)
            train = *light, "train", *data, "--label", LABEL, "--epochs", 1, "--output", output
            yield timed(f"light train: {name}", rounds, *train, fresh=output)
            for work, arguments in {
                "predict": ("predict", model, *data, "--output", output / "scores.parquet"),
                "evaluate": ("evaluate", model, *data),
                "serve": ("serve", model, "--port", 0, "--rest-port", 0),
                "profile": ("profile", job, "--seconds", 1, "--output", output / "page.html"),
                "compare": ("compare", job, "--seeds", 1, "--eval", data[1], "--models", *TWO),
                "kube": ("kube", job, "--volume", "logs:/"),
            }.items():
                yield timed(f"light {work}: {name}", rounds, *light, *arguments)
