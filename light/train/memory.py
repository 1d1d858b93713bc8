"""Keeps tables within a run's memory, past which the kernel would end it without a word."""

import os
import re
import resource
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath

from light import workers
from light.errors import InputError
from light.job import Job
from light.tables import Table

CHECK_SECONDS = 0.05
"""Between looks at the memory. Tables grow by a few megabytes in that time."""
RESERVE_BYTES = 256 << 20
"""For saving and exporting, and at most as much as the keyed tables themselves take."""
LARGEST_TABLE_SHARE = 0.25
"""Is kept free too: a table needs about so much for a moment when its index doubles."""


def check_hashed_tables(job: Job) -> None:
    buckets = {name: feature.buckets for name, feature in job.features.items() if feature.buckets}
    copies = 2 if job.train.optimizer == "adagrad" else 3
    sharers = workers.placement().local_size
    needed, memory = sum(buckets.values()) * job.model.dim * 4 * copies * sharers, memory_limit()
    if needed > memory:
        largest = max(buckets, key=buckets.__getitem__)
        shared = f" for the {sharers} workers on this machine" if sharers > 1 else ""
        raise InputError(
            f"The tables and their optimizer state need {_gib(needed)}{shared}, but the run may "
            f"use {_gib(memory)}.\nLower model.dim, or some buckets: "
            f"features.{largest} has the most, {buckets[largest]:,}."
        )


class MemoryWatch:
    """Notices that growing tables are about to outgrow this worker's memory."""

    def __init__(self, tables: Iterable[Table]) -> None:
        self._tables, self._look_at = list(tables), 0.0
        self._share = memory_limit() // workers.placement().local_size

    def is_full(self) -> bool:
        if time.monotonic() < self._look_at:
            return False
        self._look_at = time.monotonic() + CHECK_SECONDS
        sizes = [size for _, size in self._growth().values()]
        reserve = min(sum(sizes), RESERVE_BYTES) + LARGEST_TABLE_SHARE * max(sizes, default=0)
        return bool(sizes) and self._room() < reserve

    def error(self, job: Job, steps: int) -> InputError:
        growth = self._growth()
        name = max(growth, key=lambda name: growth[name][1])
        (rows, size), name = growth[name], job.column(name)
        return InputError(
            f"The tables have outgrown the run's memory, so it saved step {steps:,} and stopped. "
            f'The largest is that of "{name}", with {rows:,} rows in {_gib(size)}.\nSet '
            f"features.{name}.max_rows in the job file, to {max(rows // 2, 1):,} for example, or "
            "give the run more memory. Then run that job with the same --output to resume."
        )

    def _growth(self) -> dict[str, tuple[int, int]]:
        return {name: size for table in self._tables for name, size in table.growth().items()}

    def _room(self) -> int:
        """The bytes that are left: of its share, of the machine's, and of `ulimit -v`."""
        own, machine = _kilobytes("/proc/self/status"), _kilobytes("/proc/meminfo")
        rooms = [self._share - 1024 * own["RssAnon"], 1024 * machine["MemAvailable"]]
        if (most := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            rooms.append(most - 1024 * own["VmSize"])
        return min(rooms)


def _kilobytes(file: str) -> dict[str, int]:
    lines = re.findall(rb"^(\w+):\s+(\d+) kB", Path(file).read_bytes(), re.MULTILINE)
    return {name.decode(): int(size) for name, size in lines}


def _gib(size: int) -> str:
    return f"{size / 2**30:,.{0 if size >= 100 << 30 else 1}f} GiB"


def memory_limit(root: Path = Path("/")) -> int:
    """In bytes: the machine's memory, or the lowest limit of the cgroups around this process."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for file in _limit_files(root):
        with suppress(OSError, ValueError):  # no such group here, or "max"
            limits.append(int(file.read_text()))
    return min(limits)


def _limit_files(root: Path) -> list[Path]:
    """Of this process's group and all above it. A container may see only the last, as its own."""
    try:
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return []
    files = []
    for _, controllers, path in (line.split(":", 2) for line in lines):
        if not controllers:  # version 2
            mount, name = root / "sys/fs/cgroup", "memory.max"
        elif "memory" in controllers.split(","):
            mount, name = root / "sys/fs/cgroup" / controllers, "memory.limit_in_bytes"
        else:
            continue
        group = PurePosixPath(path.lstrip("/"))
        files += [mount / folder / name for folder in (group, *group.parents)]
    return files
