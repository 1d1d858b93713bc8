"""What a second core adds to the reader."""

from collections.abc import Iterator

from benchmarks.contenders import drain, light_batches
from benchmarks.harness import Row, Run, pin, race
from benchmarks.workloads import COARSE

CORES = 2


def run(quick: bool) -> Iterator[Row]:
    passes = 2 if quick else 5
    for work, streams, target in ("eight gzip files", 4, 1.8), ("one gzip stream", 1, 1.4):
        contenders = {"two cores": _on(2, streams, passes), "one core": _on(1, streams, passes)}
        yield race(f"coarse, {work}", "records", contenders, {"one core": target}, rounds=5)


def _on(cores: int, streams: int, passes: int) -> Run:
    batches = light_batches(
        COARSE, COARSE.files() * passes, 2048, cycle_length=streams, threads=cores
    )
    read_all = drain(batches, COARSE.rows * passes)

    def run() -> float:
        pin(cores)
        return read_all()

    return run
