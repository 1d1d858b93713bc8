"""Times contenders in alternating runs."""

import os
import statistics
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

DOCS = Path(__file__).parents[1] / "docs"
ALL_CORES = sorted(os.sched_getaffinity(0))

Run = Callable[[], float | tuple[float, float]]
"""Does a fixed piece of work and returns how many items that was.

If tidying up follows that should not count, it also returns `perf_counter()` at the work's end.
"""


@dataclass
class Row:
    """Rates of one piece of work: Light's first, then each baseline's. Higher is better."""

    work: str
    unit: str
    rates: dict[str, list[float]]
    targets: dict[str, float]
    ascending: bool = False
    """The first is the baseline, and the others are compared with it."""
    amounts: bool = False
    """The numbers are no rates, but so many of `unit`."""

    def median(self, contender: str) -> float:
        return statistics.median(self.rates[contender])

    def spread(self, contender: str) -> float:
        """Half the range of the runs, as a share of their median."""
        rates = self.rates[contender]
        return (max(rates) - min(rates)) / 2 / self.median(contender)

    def ratio(self, baseline: str) -> float:
        ratio = self.median(next(iter(self.rates))) / self.median(baseline)
        return 1 / ratio if self.ascending else ratio


def rate(run: Run) -> float:
    start = time.perf_counter()
    items = run()
    items, end = items if isinstance(items, tuple) else (items, time.perf_counter())
    return items / (end - start)


def race(
    work: str,
    unit: str,
    contenders: Mapping[str, Run],
    targets: Mapping[str, float] | None = None,
    rounds: int = 3,
) -> Row:
    """Warms each contender up, then times them in turn. `targets` are ratios, by baseline."""
    for run in contenders.values():
        run()
    rates: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            rates[name].append(rate(run))
    return Row(work, unit, rates, dict(targets or {}))


def check_close(outputs: Mapping[str, Any], tolerance: float) -> None:
    """Each contender's output must be the first one's."""
    (first, expected), *others = outputs.items()
    for name, found in others:
        message = f"{name} does not give what {first} does"
        np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance, err_msg=message)


def pin(cores: int) -> None:
    """Confines all threads of this process, and those that they start, to so many cores."""
    for thread in os.listdir("/proc/self/task"):
        with suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread), ALL_CORES[:cores])
