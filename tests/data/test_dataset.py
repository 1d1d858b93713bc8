"""The reader as an ordinary tf.data.Dataset, and as a good citizen of its process."""

import gc
import signal
import subprocess
import sys
import time

import keras
import numpy as np
import psutil
import pytest
import tensorflow as tf

import light
from tests.data.logs import INDEX, run_script, write_records, write_rows

ROWS = [{"i": i, "odd": i % 2, "seen": [i % 2] * (i % 3 + 1)} for i in range(256)]


@pytest.fixture
def log(tmp_path):
    return write_rows(tmp_path / "log", ROWS, "gzip")


def test_it_composes_with_tf_data(log):
    specs = INDEX | {"seen": light.data.Hashed(9, ragged=True)}
    dataset = light.data.read(log, specs, 50).unbatch().filter(lambda row: row["i"] < 3).repeat(2)
    gc.collect()
    for _ in range(2):
        assert [len(row["seen"]) for row in dataset] == [1, 2, 3] * 2


def test_it_can_be_made_and_read_inside_a_function(log):
    @tf.function
    def total():
        result = tf.constant(0, tf.int64)
        specs = {"i": tf.io.FixedLenFeature([], tf.int64, 0)}
        for batch in light.data.read(log, specs, 50):
            result += tf.reduce_sum(batch["i"])
        return result

    assert total() == total() == sum(range(256))


def test_keras_fits_on_it(log):
    specs = {"seen": light.data.Hashed(101, 3), "odd": light.data.Label()}
    dataset = light.data.read(log, specs, 32).map(lambda batch: (batch["seen"], batch["odd"]))
    keras.utils.set_random_seed(0)
    layers = light.models.Embedding(101, 4), keras.layers.GlobalAveragePooling1D()
    model = keras.Sequential([*layers, keras.layers.Dense(1, "sigmoid")])
    model.compile(keras.optimizers.Adam(0.1), "binary_crossentropy", metrics=["accuracy"])
    assert model.fit(dataset, epochs=3, shuffle=False, verbose=0).history["accuracy"][-1] == 1


@pytest.mark.parametrize("kind", ["gzip", "parquet"])
def test_counters_follow_the_work(tmp_path, kind):
    path = write_rows(tmp_path / "log", ROWS, kind)
    hashing, plain = (
        light.data.read([path] * 40, specs, 300)
        for specs in ({"seen": light.data.Hashed(9, 3)}, INDEX)
    )
    start = light.data.counters()
    list(hashing)
    middle = light.data.counters()
    list(plain)
    first, second = middle - start, light.data.counters() - middle
    assert first.rows == second.rows == 40 * len(ROWS)
    assert first.fetched_bytes >= 40 * path.stat().st_size
    assert min(first.fetch, first.inflate, first.parse, first.hash, first.wait) > 0
    assert second.hash == 0


def test_batches_outlive_their_reader(log):
    batches = list(light.data.read(log, INDEX, 10))
    list(light.data.read(log, INDEX, 10, shuffle_buffer=99))
    assert np.concatenate([batch["i"] for batch in batches]).tolist() == list(range(256))


@pytest.mark.parametrize("kind", ["gzip", "parquet", "csv"])
def test_dropping_an_iterator_ends_its_threads(tmp_path, kind):
    path = write_rows(tmp_path / "log", [{"i": 0}] * 99, kind)
    dataset, process = light.data.read([path] * 4, INDEX, 8, epochs=None), psutil.Process()
    next(iter(dataset))
    time.sleep(0.3)
    before = process.num_threads(), process.num_fds()
    for _ in range(20):
        next(iter(dataset))
    deadline = time.monotonic() + 30
    while process.num_threads() > before[0] + 8 or process.num_fds() > before[1]:
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_reading_leaves_the_process_as_it_was(tmp_path):
    rows = [{"i": i} for i in range(5000)]
    paths = [write_rows(tmp_path / kind, rows, kind) for kind in ("gzip", "parquet", "csv")]
    script = """
import ctypes, gc, logging, os, random, signal, sys
import numpy, tensorflow, light

def native_handler(number):  # `signal.getsignal` does not see what native code installs
    action = (ctypes.c_void_p * 32)()
    ctypes.CDLL(None).sigaction(number, None, action)
    return action[0]

def state():
    handlers = [(signal.getsignal(n), native_handler(n)) for n in signal.Signals]
    levels = [logging.getLogger(name).level for name in (None, "light", "tensorflow")]
    seeds = random.getstate(), numpy.random.get_state()[1].tolist()
    return handlers, dict(os.environ), levels, seeds, gc.isenabled(), gc.get_freeze_count()

signal.signal(signal.SIGINT, signal.default_int_handler)
before = state()
for path in sys.argv[1:]:
    light.data.sample(path, columns=["i"])
    list(light.data.read([path] * 4, {"i": light.data.Number()}, 10**5, shuffle_buffer=999))
assert state() == before
"""
    assert run_script(tmp_path / "script.py", script, *paths) == ""


STALLED = """
import signal, sys, time, light
from light.data import fetchers

def stall(self, file, fetch=fetchers._Bytes.fetch):
    time.sleep(0.3)
    print("waiting", flush=True)
    time.sleep(float(sys.argv[3]))
    fetch(self, file)

fetchers._Bytes.fetch = stall
signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
batches = light.data.records(sys.argv[1], 999)
if sys.argv[2] == "own":
    signal.signal(signal.SIGINT, lambda *_: None)
try:
    print(len(next(iter(batches))))
except BaseException as error:  # TensorFlow may wrap it in a RuntimeError
    print("interrupted" if "KeyboardInterrupt" in repr(error) else error)
"""


@pytest.mark.parametrize(
    ("handler", "stall", "outcome"), [("default", "999", "interrupted"), ("own", "1", "256")]
)
def test_ctrl_c_ends_a_wait_unless_the_program_handles_it(log, handler, stall, outcome):
    command = [sys.executable, "-c", STALLED, log, handler, stall]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "waiting\n"
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=30)[0] == f"{outcome}\n"
        finally:
            process.kill()


def test_python_exits_with_readers_running(tmp_path):
    rows = [{"i": i} for i in range(5000)]
    paths = [write_rows(tmp_path / kind, rows, kind) for kind in ("gzip", "parquet", "csv")]
    script = """
import sys, light
specs = {"i": light.data.Number()}
readers = [iter(light.data.read([path] * 4, specs, 10**5, epochs=None)) for path in sys.argv[1:]]
print(sum(len(next(reader)["i"]) for reader in readers))
"""
    assert run_script(tmp_path / "script.py", script, *paths) == "300000\n"


def test_memory_is_flat_over_more_data_and_many_files(tmp_path):
    rng = np.random.default_rng(0)
    large = write_records(tmp_path / "large", [rng.bytes(999) for _ in range(20_000)], "gzip")
    small = write_records(tmp_path / "small", [b"record"] * 3).read_bytes()
    (tmp_path / "many").mkdir()
    for index in range(10_000):
        (tmp_path / "many" / str(index)).write_bytes(small)
    script = """
import resource, sys, light
for files in [sys.argv[1]] * 4, [sys.argv[1]] * 40, sys.argv[2]:
    rows = sum(map(len, light.data.records(files, 512, shuffle_buffer=10_000)))
    print(rows, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10)
"""
    rows, megabytes = np.loadtxt(
        run_script(tmp_path / "script.py", script, large, tmp_path / "many").splitlines()
    ).T
    assert rows.tolist() == [80_000, 800_000, 30_000]
    assert megabytes[-1] - megabytes[0] < 60
