"""Shares states through a Redis that may be down, slow or full of garbage."""

import hashlib
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from light.errors import InputError
from light.serve import metrics
from light.serve.options import Options
from light.serve.refusals import Deadline

_PREFIX = "light:state:1:"  # the number is that of the entries' format
_SEAL = hashlib.sha256().digest_size
_CONNECTIONS = 8
_BACKLOG = 256
_FAILURE_SECONDS = 1.0  # until a call counts as failed, and until the next try after that

log = logging.getLogger(__name__)


class RedisStore:
    """An entry is a digest of key and state, then the state's raw float32 values.

    Calls run on threads of their own, so that nothing that Redis or the resolver does can hold a
    request past its wait.
    """

    def __init__(self, options: Options) -> None:
        try:
            self._client = redis.Redis.from_url(
                str(options.redis),
                socket_timeout=max(_FAILURE_SECONDS, options.redis_timeout),
                socket_connect_timeout=_FAILURE_SECONDS,
                retry=Retry(NoBackoff(), 0),
            )
        except ValueError as error:
            raise InputError(f"--redis: {error}") from None
        self._wait, self._ttl_ms = options.redis_timeout, round(options.cache_ttl * 1000)
        self._threads = ThreadPoolExecutor(_CONNECTIONS, "redis")
        self._room = threading.Semaphore(_BACKLOG)
        self._resting_until, self._working = 0.0, True
        self._start(self._client.ping)

    def get(self, key: bytes, size: int, deadline: Deadline) -> bytes | None:
        # Reads a range, since a foreign entry may be huge. Half of the time is left for computing.
        wait, entry = min(self._wait, deadline.left() / 2), None
        with metrics.timed("redis"), suppress(TimeoutError):
            call = self._start(self._client.getrange, _PREFIX + key.hex(), 0, _SEAL + size)
            entry = call.result(wait) if call else None
        if not entry:
            return None
        if isinstance(entry, bytes) and entry == _sealed(key, entry[_SEAL:]):
            return entry[_SEAL:]
        metrics.REDIS_FAULTS.inc()
        return None

    def put(self, key: bytes, state: bytes) -> None:
        self._start(self._client.psetex, _PREFIX + key.hex(), self._ttl_ms, _sealed(key, state))

    def _start(self, command: Callable[..., Any], *arguments: Any) -> Future[Any] | None:
        if time.monotonic() < self._resting_until or not self._room.acquire(blocking=False):
            return None
        return self._threads.submit(self._call, command, *arguments)

    def _call(self, command: Callable[..., Any], *arguments: Any) -> Any:
        try:
            if time.monotonic() >= self._resting_until:
                answer, self._working = command(*arguments), True
                return answer
        except Exception as error:  # what answers there may not even speak the protocol
            metrics.REDIS_FAULTS.inc()
            if not isinstance(error, redis.ResponseError):
                self._resting_until = time.monotonic() + _FAILURE_SECONDS
            if self._working:
                log.warning("Going on without Redis for now: %s", error)
            self._working = False
        finally:
            self._room.release()


def _sealed(key: bytes, state: bytes) -> bytes:
    return hashlib.sha256(key + state).digest() + state
