"""Joins this process with the other workers of its run, whatever started them."""

import os
from contextlib import ExitStack
from functools import cache
from importlib import import_module

from light.errors import InputError
from light.workers import rendezvous
from light.workers.group import Group
from light.workers.heartbeat import LOST, abort, silence_seconds
from light.workers.ranks import Placement, placement

CLUSTER_START_SECONDS = 900  # a pod may have an image to pull

_SETTINGS = {
    # The heartbeat finds lost workers, and names them.
    "HOROVOD_GLOO_TIMEOUT_SECONDS": "300",
    "HOROVOD_STALL_CHECK_DISABLE": "1",
    "HOROVOD_LOG_LEVEL": "fatal",
    # Or a GPU would add up a row's gradients in any order, and the workers' tables would drift.
    "TF_USE_DETERMINISTIC_SEGMENT_REDUCTIONS": "1",
}


@cache
def join() -> Group:
    """The group of this process. The first call waits for the other workers.

    With several workers it sets the process up for good: it adds Horovod's settings to the
    environment, and starts a heartbeat that prints why and ends the process if one is lost.
    """
    own = placement()
    if own.size == 1:
        return Group()
    rendezvous.require_horovod()
    for name, value in _SETTINGS.items():
        os.environ.setdefault(name, value)
    try:
        horovod = import_module("horovod.tensorflow")
    except Exception as error:
        raise InputError(f"Horovod does not load. Run: python -m light.horovod\n{error}") from None
    if own.launcher == "mpi" and not horovod.mpi_built():
        raise InputError(
            "Horovod was built without MPI. With mpicxx on PATH, run: python -m light.horovod"
        )
    from light.workers.horovod_group import HorovodGroup

    with ExitStack() as until_joined:
        if own.launcher == "volcano":
            _meet_at_first_pod(own, until_joined)
        if own.launcher != "mpi":
            _wait_for_all(own)
        return HorovodGroup()


def _meet_at_first_pod(own: Placement, until_joined: ExitStack) -> None:
    first, port = os.environ["VC_WORKER_HOSTS"].split(",")[0], rendezvous.VOLCANO_PORT
    host = rendezvous.resolve(first, CLUSTER_START_SECONDS)
    interface = os.environ.get("HOROVOD_GLOO_IFACE") or rendezvous.interface_towards(host)
    os.environ.update(own.gloo_variables(host, port, interface))
    if own.rank == 0:
        until_joined.enter_context(rendezvous.serving(host, port))


def _wait_for_all(own: Placement) -> None:
    """Horovod itself would not say who is missing."""
    host, port = (os.environ[f"HOROVOD_GLOO_RENDEZVOUS_{name}"] for name in ("ADDR", "PORT"))
    seconds = silence_seconds() if own.local_size == own.size else CLUSTER_START_SECONDS
    if missing := rendezvous.missing_ranks(host, int(port), own, seconds):
        abort(LOST, f"rank {', '.join(map(str, missing))} did not join within {seconds} s.")
