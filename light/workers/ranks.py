"""Reads a process's rank and group size from what its launcher put in the environment."""

import os
from collections.abc import Mapping
from typing import Literal, NamedTuple

Launcher = Literal["gloo", "mpi", "volcano"]

# For each launcher: rank, size, local rank and local size.
_VARIABLES: list[tuple[Launcher, list[str]]] = [
    ("gloo", ["HOROVOD_RANK", "HOROVOD_SIZE", "HOROVOD_LOCAL_RANK", "HOROVOD_LOCAL_SIZE"]),
    ("mpi", [f"OMPI_COMM_WORLD_{name}" for name in ("RANK", "SIZE", "LOCAL_RANK", "LOCAL_SIZE")]),
    ("mpi", ["PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"]),
    ("volcano", ["VC_TASK_INDEX", "VC_WORKER_NUM"]),
]


class Placement(NamedTuple):
    """`launcher` is "gloo" under Light's own and `horovodrun --gloo`, and None under none."""

    launcher: Launcher | None = None
    rank: int = 0
    size: int = 1
    local_rank: int = 0
    local_size: int = 1

    def gloo_variables(self, host: str, port: int, interface: str) -> dict[str, str]:
        """What Horovod needs to join as this worker, given the rendezvous at `host` and `port`."""
        values = {
            "RANK": self.rank,
            "SIZE": self.size,
            "LOCAL_RANK": self.local_rank,
            "LOCAL_SIZE": self.local_size,
            "CROSS_RANK": self.rank // self.local_size,
            "CROSS_SIZE": self.size // self.local_size,
            "HOSTNAME": f"host{self.rank // self.local_size}",
            "CONTROLLER": "gloo",
            "CPU_OPERATIONS": "gloo",
            "GLOO_RENDEZVOUS_ADDR": host,
            "GLOO_RENDEZVOUS_PORT": port,
            "GLOO_IFACE": interface,
        }
        return {f"HOROVOD_{name}": str(value) for name, value in values.items()}


def placement(environment: Mapping[str, str] = os.environ) -> Placement:
    for launcher, names in _VARIABLES:
        if all(name in environment for name in names[:2]):
            numbers = [int(environment[name]) for name in names if name in environment]
            return Placement(launcher, *numbers)
    return Placement()
