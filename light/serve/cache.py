"""Keeps the pre stage's states between `prepare` and `rank`."""

import hashlib
import marshal
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial

import numpy as np
from cachetools import TTLCache

from light.serve import metrics
from light.serve.graph import CORES
from light.serve.options import Options
from light.serve.redis_store import RedisStore
from light.serve.refusals import Deadline

Compute = Callable[[Deadline], bytes]

# Nobody waits for `prepare`, so its threads get a lower priority than those of other calls. Not
# much lower: one that loses its core while it holds the GIL stops all the others.
_NICENESS = 5


def key_of(fingerprint: str, tensors: Iterable[np.ndarray]) -> bytes:
    """A digest of the model and of all inputs, so an entry can serve only those that made it."""
    digest = hashlib.sha256(fingerprint.encode())
    for values in tensors:
        digest.update(values.size.to_bytes(8))
        # Version 2 of marshal writes equal strings alike, and marks where each ends.
        digest.update(marshal.dumps(values.tolist(), 2) if values.dtype.hasobject else values.data)
    return digest.digest()


class StateCache:
    """States in this process, and in Redis if there is one."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._redis = RedisStore(options) if options.redis else None
        self._lock = threading.Lock()
        self._states: TTLCache[bytes, bytes] = TTLCache(options.cache_size, options.cache_ttl)
        self._pending: dict[bytes, Future[bytes]] = {}
        threads = CORES * (4 if options.replicas else 1)
        self._background = ThreadPoolExecutor(threads, "prepare", partial(os.nice, _NICENESS))

    def prepare(self, key: bytes, size: int, compute: Compute) -> None:
        """Starts computing a state of `size` bytes, or renews it. Skips it if too many wait."""
        with self._lock:
            if key in self._pending:
                return
            if (state := self._states.get(key)) is None:
                if len(self._pending) >= self._options.max_requests:
                    metrics.SKIPPED_PREPARES.inc()
                    return
                pending = self._background.submit(self._prepare, key, size, compute)
                self._pending[key] = pending
        if state is None:
            pending.add_done_callback(partial(self._forget, key))
        else:
            self._keep(key, state)

    def get(self, key: bytes, size: int, compute: Compute, deadline: Deadline) -> bytes:
        """Finds the state, waits for the one under way, or computes it."""
        with metrics.timed("cache"):
            source, state = self._find(key, size, deadline)
        if state is None:
            metrics.CACHE_MISSES.inc()
            return self._keep(key, compute(deadline))
        metrics.CACHE_HITS.labels(source).inc()
        return state

    def _find(self, key: bytes, size: int, deadline: Deadline) -> tuple[str, bytes | None]:
        with self._lock:
            state, pending = self._states.get(key), self._pending.get(key)
        if state is not None:
            return "process", state
        # A computation that is still queued is cancelled, since doing it here is sooner.
        if pending and pending.running():
            wait([pending], deadline.left())
        if pending and pending.done() and not pending.cancelled() and not pending.exception():
            return "under_way", pending.result()
        if pending:
            pending.cancel()
        return "redis", self._redis.get(key, size, deadline) if self._redis else None

    def _prepare(self, key: bytes, size: int, compute: Compute) -> bytes:
        deadline = Deadline.after(self._options.timeout)
        shared = self._redis.get(key, size, deadline) if self._redis else None
        return self._keep(key, shared or compute(deadline))

    def _keep(self, key: bytes, state: bytes) -> bytes:
        with self._lock:
            self._states[key] = state
        if self._redis:
            self._redis.put(key, state)
        return state

    def _forget(self, key: bytes, _: Future[bytes]) -> None:
        with self._lock:
            del self._pending[key]
