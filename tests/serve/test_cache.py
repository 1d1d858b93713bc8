import os
import shutil
import signal
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import redis

from light.serve.cache import StateCache, key_of
from light.serve.options import Options
from light.serve.refusals import Deadline, Refusal
from tests.serve.servers import eventually, free_port

STATE = b"8 bytes!"


def cache(**options):
    return StateCache(Options(Path(), **options))


def was_cached(cache, key=b"key"):
    computed = []
    state = cache.get(key, 8, lambda _: computed.append(1) or STATE, Deadline.after(60))
    assert state == STATE
    return not computed


@pytest.fixture
def shared(tmp_path):
    """A client of a real Redis, with its `url` and `process`."""
    if not shutil.which("redis-server") and not os.environ.get("CI"):
        pytest.skip("redis-server is not installed")
    port = free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as process:
        client = redis.Redis("127.0.0.1", port)
        client.url, client.process = f"redis://127.0.0.1:{port}", process

        def answers():
            with suppress(redis.ConnectionError):
                return client.ping()

        try:
            eventually(answers)
            yield client
        finally:
            process.kill()


def test_keys_tell_apart_where_values_and_columns_end():
    def key(*columns, model="m"):
        return key_of(
            model, [np.array(c, object if isinstance(c[0], bytes) else None) for c in columns]
        )

    keys = [key([b"ab", b"c"]), key([b"a", b"bc"]), key([1, 2], [3]), key([1], [2, 3])]
    assert len({*keys, key([1], [2, 3], model="n")}) == 5
    assert key([b"same"] * 2) == key([b"same", bytes(bytearray(b"same"))])


def test_it_is_bounded_and_entries_expire():
    small = cache(cache_size=2)
    assert [was_cached(small, key) for key in (b"a", b"a", b"b", b"c", b"a")] == [0, 1, 0, 0, 0]
    brief = cache(cache_ttl=0.01)
    was_cached(brief)
    time.sleep(0.02)
    assert not was_cached(brief)


@pytest.mark.parametrize("fails", [False, True])
def test_rank_waits_for_a_state_under_way_until_its_deadline(fails):
    states, begun, go = cache(max_requests=1), threading.Event(), threading.Event()

    def slow(_):
        begun.set()
        go.wait()
        return 1 / 0 if fails else STATE

    states.prepare(b"key", 8, slow)
    begun.wait()
    try:
        states.prepare(b"past the backlog", 8, lambda _: STATE)
        assert not was_cached(states, b"past the backlog")
        with pytest.raises(Refusal, match="deadline"):
            states.get(b"key", 8, Deadline.left, Deadline.after(0.01))
    finally:
        threading.Timer(0.05, go.set).start()
    assert was_cached(states) != fails


def test_replicas_share_states_through_redis(shared):
    cache(redis=shared.url).prepare(b"key", 8, lambda _: STATE)
    eventually(shared.keys)
    assert 0 < shared.ttl(shared.keys()[0]) <= 60
    assert was_cached(cache(redis=shared.url, redis_timeout=30))


@pytest.mark.parametrize("garbage", ["flipped", "cut", "longer", "another's", "a list"])
def test_garbage_is_a_miss_and_is_replaced(shared, garbage):
    writer = cache(redis=shared.url)
    writer.prepare(b"key", 8, lambda _: STATE)
    writer.prepare(b"other", 8, lambda _: b"another!")
    eventually(lambda: shared.dbsize() == 2)
    name, other = sorted(shared.keys())
    entry = shared.getdel(name)
    spoiled = {"flipped": entry[:-1] + b"?", "cut": entry[:-4], "longer": entry + bytes(10**6)}
    if garbage == "a list":
        shared.rpush(name, entry)
    else:
        shared.set(name, spoiled.get(garbage) or shared.get(other))
    assert not was_cached(cache(redis=shared.url, redis_timeout=30))
    eventually(lambda: shared.type(name) == b"string" and shared.get(name) == entry)


def test_a_frozen_or_dead_redis_fails_nothing_and_is_used_again(shared):
    states, keys = cache(redis=shared.url), (b"%d" % number for number in range(10**6))
    shared.process.send_signal(signal.SIGSTOP)
    assert not any(was_cached(states, next(keys)) for _ in range(60))
    shared.process.send_signal(signal.SIGCONT)
    shared.flushall()
    eventually(lambda: was_cached(states, next(keys)) or shared.dbsize() > 20)
    shared.process.kill()
    assert not any(was_cached(states, next(keys)) for _ in range(60))
