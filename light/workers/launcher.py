"""Starts workers on this machine, and sees to it that none outlives the run."""

import ctypes
import logging
import os
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

from light.workers import rendezvous
from light.workers.heartbeat import LOST
from light.workers.ranks import Placement

TERMINATED = 128 + signal.SIGTERM

_LOOPBACK = "127.0.0.1"
_POLL_SECONDS = 0.05
_PR_SET_PDEATHSIG = 1

log = logging.getLogger(__name__)


def launch(command: Sequence[str], workers: int, restarts: int = 0) -> int:
    """Runs `command` as so many workers, again after each loss of one. Returns the exit status.

    Until it returns, it handles SIGTERM and Ctrl-C, which reach the workers as SIGTERM. A second
    Ctrl-C kills them.
    """
    if workers > 1:
        rendezvous.require_horovod()
    running: list[subprocess.Popen] = []
    signals: list[int] = []

    def forward(number: int, _: object) -> None:
        signals.append(number)
        for worker in running:
            worker.send_signal(
                signal.SIGKILL if signals.count(signal.SIGINT) > 1 else signal.SIGTERM
            )

    with ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGINT):
            stack.callback(signal.signal, number, signal.signal(number, forward))
        for attempt in range(restarts + 1):
            if attempt:
                log.warning("Restart %d of %d.", attempt, restarts)
            rank, status = _run(command, workers, running, signals)
            if status < 0 and not signals:
                log.error("error: rank %d was killed by %s.", rank, signal.Signals(-status).name)
            if signals or not (status < 0 or status in (LOST, TERMINATED)):
                break
    if signals and status:
        return 128 + signals[0]
    return LOST if status < 0 else status


def _run(
    command: Sequence[str], workers: int, running: list[subprocess.Popen], signals: list[int]
) -> tuple[int, int]:
    """The rank that ended the run, and its status."""
    with ExitStack() as stack:
        port = stack.enter_context(rendezvous.serving(_LOOPBACK)) if workers > 1 else 0
        stack.callback(_kill, running)
        for rank in range(workers):
            placement = Placement("gloo", rank, workers, rank, workers)
            variables = placement.gloo_variables(_LOOPBACK, port, "lo")
            prepare = partial(_prepare, ctypes.CDLL(None), _cores(rank, workers))
            running.append(
                subprocess.Popen(command, env=os.environ | variables, preexec_fn=prepare)
            )
            if signals:  # this worker may have started after it was forwarded
                return rank, TERMINATED
        return _wait(running)


def _wait(running: list[subprocess.Popen]) -> tuple[int, int]:
    """Until one worker fails or all have ended. After SIGTERM, each ends in its own time."""
    while True:
        statuses = [worker.poll() for worker in running]
        ended = [(rank, status) for rank, status in enumerate(statuses) if status is not None]
        if failed := [(rank, status) for rank, status in ended if status not in (0, TERMINATED)]:
            return min(failed, key=lambda pair: pair[1])  # one that was killed made the others fail
        if len(ended) == len(running):
            return max(ended, key=lambda pair: pair[1])
        time.sleep(_POLL_SECONDS)


def _kill(running: list[subprocess.Popen]) -> None:
    for worker in running:
        worker.kill()
    while running:
        running.pop().wait()


def _cores(rank: int, workers: int) -> list[int]:
    """Each worker gets cores of its own, if there are enough, and sizes its threads by them."""
    cores = sorted(os.sched_getaffinity(0))
    each = len(cores) // workers
    return cores[rank * each : (rank + 1) * each] or cores


def _prepare(libc: ctypes.CDLL, cores: list[int]) -> None:
    """Runs in the new process."""
    libc.prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))  # also when the launcher gets SIGKILL
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.sched_setaffinity(0, cores)
