"""`light train`, which also notes when each pass over the rows began and ended.

python -m benchmarks.timed_train TIMES.json FLAGS ...
"""

import json
import resource
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import psutil

from light.cli import train
from light.cli.command import start_tensorflow


def main(result: str, *arguments: str) -> None:
    started, passes, first_step = psutil.Process().create_time(), [], []
    start_tensorflow()
    from light.cli.progress import ProgressBar
    from light.train.state import State
    from light.train.step_result import StepResult

    def now() -> list[float]:
        return [time.time() - started, time.process_time()]

    class Timed(ProgressBar):
        @contextmanager
        def epoch(self, state: State) -> Iterator[None]:
            began = now()
            with super().epoch(state):
                yield
            passes.append([began, now()])

        def step(self, state: State, result: StepResult) -> None:
            if not first_step:
                first_step.extend(now())
            super().step(state, result)

    with patch("light.cli.progress.ProgressBar", Timed):
        train.main(arguments)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    times = {"first_step": first_step, "passes": passes, "end": now(), "peak_bytes": peak}
    Path(result).write_text(json.dumps(times))


if __name__ == "__main__":
    main(*sys.argv[1:])
