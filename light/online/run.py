"""A run that follows its log until it is told to stop."""

import logging
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from light.data.stores import AnyPath, paths
from light.job import Job
from light.online.follower import Follower
from light.online.journal import Journal
from light.train.checkpoints import Checkpoints
from light.train.feed import own_feed
from light.train.layers import Layers
from light.train.output import locked, log_folder, write_job
from light.train.preemption import Preempted
from light.train.trainer import Trainer

log = logging.getLogger(__name__)

_NAP_SECONDS = 0.1


def follow(
    job: Job,
    output: AnyPath,
    layers: Layers | None = None,
    init_from: AnyPath | None = None,
    mixed_precision: bool = False,
) -> NoReturn:
    """Trains on the job's files as they arrive. The arguments are those of `train`.

    It prints nothing, and logs to the logger "light". On SIGTERM it saves, and raises SystemExit.
    """
    with following(job, output, layers, init_from, mixed_precision) as run, run.preemption:
        log.info(f"Following {', '.join(job.data.train)}")
        try:
            while True:
                wake_at = 0.0 if run.poll() else time.monotonic() + run.settings.poll_seconds
                run.check_stop()
                while time.monotonic() < wake_at:
                    time.sleep(min(_NAP_SECONDS, run.settings.poll_seconds))
                    run.check_stop()
        except Preempted:
            run.save()
            log.info("Stopped, with all progress saved. The same command resumes.")
            raise


@contextmanager
def following(
    job: Job,
    output: AnyPath,
    layers: Layers | None = None,
    init_from: AnyPath | None = None,
    mixed_precision: bool = False,
) -> Iterator[Follower]:
    """Holds the run's folder, and yields a follower whose `poll` is yours to call."""
    folder, earlier = paths.run_folder(output), paths.run_folder(init_from) if init_from else None
    feed = own_feed(mixed_precision)
    with (
        locked(folder),
        log_folder(paths.join(folder, "tensorboard")) as logs,
        tempfile.TemporaryDirectory(prefix="light-") as scratch,
    ):
        checkpoints = Checkpoints(paths.join(folder, "checkpoints"))
        trainer = Trainer(job, checkpoints, earlier, follows=True, layers=layers, feed=feed)
        follower = Follower(trainer, folder, Journal(folder, logs), Path(scratch))
        write_job(follower.job, folder)
        with trainer:
            yield follower
