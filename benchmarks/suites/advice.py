"""What following `light profile`'s first advice gains, for each planted bottleneck."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row
from benchmarks.planted import PLANTED

CORES = 2
SECONDS = 3


def run(quick: bool) -> Iterator[Row]:
    for bottleneck, plant in PLANTED.items():
        with tempfile.TemporaryDirectory() as folder, plant(Path(folder)) as planted:
            before = planted.profile(SECONDS)
            assert before["bottleneck"] == bottleneck, before["printed"]
            cured = planted.following(before["advice"])
            runs = {"as advised": cured.profile(SECONDS), "as planted": before}
        rates = {name: [found["examples_per_second"]] for name, found in runs.items()}
        yield Row(bottleneck, "rows", rates, {"as planted": 1})
