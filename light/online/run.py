"""A run that follows its log until it is told to stop."""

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
from light.train.build import Layers, build_model, build_step
from light.train.display import say
from light.train.feed import own_feed
from light.train.output import locked, log_folder, write_job
from light.train.preemption import Preempted

_NAP_SECONDS = 0.1


def follow(
    job: Job,
    output: AnyPath,
    layers: Layers | None = None,
    init_from: AnyPath | None = None,
    mixed_precision: bool = False,
) -> NoReturn:
    """Trains on the job's files as they arrive. The arguments are those of `train`.

    On SIGTERM it saves, and raises SystemExit.
    """
    with following(job, output, layers, init_from, mixed_precision) as run, run.preemption:
        say(f"Following {', '.join(job.data.train)}")
        try:
            while True:
                wake_at = 0.0 if run.poll() else time.monotonic() + run.settings.poll_seconds
                run.check_stop()
                while time.monotonic() < wake_at:
                    time.sleep(min(_NAP_SECONDS, run.settings.poll_seconds))
                    run.check_stop()
        except Preempted:
            run.save()
            say("Stopped, with all progress saved. The same command resumes.")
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
        step = build_step(job, build_model(job, layers))
        follower = Follower(job, step, folder, Journal(folder, logs), Path(scratch), earlier, feed)
        write_job(follower.job, folder)
        yield follower
