"""Each worker goes on with some runs, which the arguments name as FOLDER:STEP_TO_STOP_AT."""

import sys
from contextlib import suppress
from pathlib import Path

from light import workers
from light.train.preemption import Preempted
from tests.workers import runs


def go_on(folder, stop_at, group):
    last = group.rank == group.size - 1
    loop = runs.new_loop(folder / "job.yaml", folder / "out", group, stop_at if last else None)
    with suppress(Preempted), loop.trainer:
        loop.run()


if __name__ == "__main__":
    group = workers.join()
    with group.together():
        for argument in sys.argv[1:]:
            folder, _, step = argument.rpartition(":")
            go_on(Path(folder), int(step), group)
