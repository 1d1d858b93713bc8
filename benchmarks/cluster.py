"""An HDFS cluster that holds the workloads, on the cores that the benchmark does not use."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from light.data.stores import filesystem
from testbed.hdfs import Cluster


@contextmanager
def elsewhere() -> Iterator[None]:
    """Processes started meanwhile stand for other machines."""
    own = os.sched_getaffinity(0)
    os.sched_setaffinity(0, os.sched_getaffinity(os.getppid()) - own or own)
    try:
        yield
    finally:
        os.sched_setaffinity(0, own)


@contextmanager
def running() -> Iterator[Cluster]:
    with tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(Path(folder))
        with elsewhere():
            cluster.start()
        try:
            yield cluster
        finally:
            cluster.stop()


def upload(cluster: Cluster, files: list[str], copies: int = 1) -> str:
    """Returns the folder's path on HDFS. TFRecord files may hold their records many times."""
    store, folder = filesystem(f"{cluster.url}/{Path(files[0]).parent.name}")
    for path in map(Path, files):
        with store.open_output_stream(f"{folder}/{path.name}") as stream:
            stream.write(path.read_bytes() * copies)
    return folder
