"""An HDFS cluster behind a link that can be made narrow, and made to stall."""

import ctypes
import math
import multiprocessing
import os
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks import cluster as clusters
from testbed import hdfs
from testbed.proxy import Proxy

PERIOD = 1.0  # seconds


class Link(ctypes.Structure):
    """Settings that the link's process shares. Rates are in bytes a second."""

    _fields_ = (
        ("rate", ctypes.c_double),  # on average, over all connections
        ("stream_rate", ctypes.c_double),  # of each connection
        ("stall", ctypes.c_double),  # seconds at the start of each period that carry nothing
    )


@contextmanager
def slow_hdfs() -> Iterator[tuple[hdfs.Cluster, Link]]:
    """Meanwhile this process, and those that it starts, get the cluster's data over the link."""
    spawn = multiprocessing.get_context("spawn")
    link, ready = spawn.RawValue(Link, math.inf, math.inf, 0), spawn.Event()
    with clusters.running() as cluster, tempfile.TemporaryDirectory() as folder:
        process = spawn.Process(target=_serve, args=[cluster.port("DataNode"), link, ready])
        with clusters.elsewhere():
            process.start()
        settings = str(hdfs.write_settings(Path(folder), hdfs.USE_PROXY))
        try:
            ready.wait()
            with mock.patch.dict(os.environ, LIGHT_HDFS_CLIENT="native", HADOOP_CONF_DIR=settings):
                yield cluster, link
        finally:
            process.kill()


def _serve(port: int, link: Link, ready: Any) -> None:
    lock, free_at = threading.Lock(), 0.0

    def gate(size: int) -> None:
        nonlocal free_at
        rate = link.rate * PERIOD / (PERIOD - link.stall)
        with lock:
            now = time.monotonic()
            start = max(free_at, now - 0.002)  # the slack makes up for sleeping too long
            free_at = done = start + max(link.stall - start % PERIOD, 0) + size / rate
        time.sleep(max(done - now, size / link.stream_rate))

    with Proxy((hdfs.HOST, port), (hdfs.PROXY_HOST, port)) as proxy:
        proxy.new_gate = lambda: gate
        ready.set()
        threading.Event().wait()
