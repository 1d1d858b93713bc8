"""`arrays` gives the batches of `read` as NumPy arrays."""

import pickle
import signal
import subprocess
import sys
import time
from itertools import islice

import numpy as np
import psutil
import pytest
import tensorflow as tf

import light
from light.data import POSITION, DamageError, Hashed, Label, Number, Ragged
from light.errors import InputError
from tests.data.logs import (
    FORMATS,
    run_script,
    sequence_example,
    stock_buckets,
    write_records,
    write_rows,
    write_table,
)

ROWS = 1003
SPECS = {
    "i": Number(),
    "request": Hashed(None),
    "clicked": Label(),
    "last": Hashed(1009, 3, column="seen"),
    "seen": Hashed(1009, ragged=True),
    "name": tf.io.FixedLenFeature([], tf.string, "none"),
    "raw": tf.io.FixedLenFeature([1], tf.int64, [-1]),
}


def write_log(folder, format):
    for part, rows in enumerate(np.array_split(np.arange(ROWS), 3)):
        columns = {
            "i": rows,
            "request": rows // 4,
            "clicked": rows % 2,
            "seen": [list(range(10, 11 + i % 5)) for i in rows],
            "name": [f"n{i}" if i % 7 else None for i in rows],
            "raw": rows * 10**12,
        }
        write_table(folder / f"part-{part}", columns, format)
    return folder


def assert_equal(ours, theirs):
    if isinstance(theirs, tf.RaggedTensor):
        assert isinstance(ours, Ragged)
        assert_equal(ours.values, theirs.values)
        assert_equal(ours.splits, theirs.row_splits)
    elif theirs.shape.rank == 0:
        assert ours == theirs.numpy()
    else:
        np.testing.assert_array_equal(ours, theirs.numpy(), strict=True)
        assert ours.flags.writeable


def assert_as_read(*arguments, **options):
    """Also after a pickle, and when it is read again."""
    expected = list(light.data.read(*arguments, **options))
    batches = light.data.arrays(*arguments, **options)
    assert expected
    for each in batches, batches, pickle.loads(pickle.dumps(batches)):
        for ours, theirs in zip(list(each), expected, strict=True):
            assert ours.keys() == theirs.keys()
            for name in ours:
                assert_equal(ours[name], theirs[name])


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_gives_the_batches_of_read(tmp_path, format):
    assert_as_read(write_log(tmp_path, format), SPECS, 97)


@pytest.mark.parametrize(
    "options",
    [
        {"shuffle_buffer": 300, "seed": 5, "epochs": 2, "positions": True},
        {"shard": (1, 2), "drop_remainder": True, "places": True},
        {"group_by": "request", "shared": ["request"], "aligned": [["seen", "last"]]},
        {"passes": 3, "shuffle_buffer": 500, "subset": (0.2, 0.9), "shard": (0, 3)},
    ],
    ids=lambda options: ", ".join(options),
)
def test_options_mean_what_they_do_in_read(tmp_path, options):
    assert_as_read(write_log(tmp_path, "parquet"), SPECS, 97, **options)


def test_feature_lists(tmp_path):
    lists = [list(range(i % 6)) for i in range(23)]
    path = write_records(tmp_path / "log", [sequence_example({}, {"x": each}) for each in lists])
    specs = {
        "all": Hashed(99, column="x"),
        "padded": Hashed(99, 3, column="x"),
        "cut": Number(3, ragged=True, column="x"),
        "x": tf.io.RaggedFeature(tf.int64, row_splits_dtype=tf.int64),
    }
    assert_as_read(path, {}, 5, sequence_features=specs)
    [batch] = light.data.arrays(path, {}, 99, sequence_features=specs)
    buckets = stock_buckets(list(range(5)), 99)
    last = [each[-3:] for each in lists]
    assert batch["padded"].tolist() == [[*(buckets[i] for i in x), -1, -1, -1][:3] for x in last]
    assert [x.tolist() for x in np.split(batch["cut"].values, batch["cut"].splits[1:-1])] == last


def test_stock_lists_come_ragged_and_other_composites_are_refused(tmp_path):
    log = write_log(tmp_path, "tfrecord")
    batch = next(iter(light.data.arrays(log, {"name": tf.io.VarLenFeature(tf.string)}, 2)))
    assert batch["name"].values.tolist() == [b"n335"]
    assert batch["name"].splits.tolist() == [0, 0, 1]
    with pytest.raises(InputError, match='Only TensorFlow can build "seen"'):
        light.data.arrays(log, {"seen": tf.io.FixedLenSequenceFeature([], tf.int64, True)}, 2)


def test_it_goes_on_from_a_position_of_read(tmp_path):
    log, options = write_log(tmp_path, "csv"), {"shuffle_buffer": 300, "positions": True}
    *_, batch = islice(light.data.read(log, SPECS, 97, **options), 4)
    assert_as_read(log, SPECS, 97, start=batch[POSITION].numpy(), **options)


def test_a_batch_is_the_users_to_keep_and_change(tmp_path):
    kept = []
    for batch in light.data.arrays(write_log(tmp_path, "parquet"), SPECS, 10, cycle_length=1):
        assert not batch["i"].flags.owndata
        batch["i"] += 1
        kept.append(batch["i"])
    assert np.concatenate(kept).tolist() == list(range(1, ROWS + 1))


@pytest.mark.parametrize(
    ("fault", "ours", "theirs"),
    [
        ("value", InputError, tf.errors.InvalidArgumentError),
        ("cut", DamageError, tf.errors.DataLossError),
        ("gone", FileNotFoundError, tf.errors.NotFoundError),
    ],
)
def test_a_fault_comes_in_its_place_with_the_message_of_read(tmp_path, fault, ours, theirs):
    rows = [{"x": b"\xff" if fault == "value" and i == 250 else 1} for i in range(300)]
    path = write_rows(tmp_path / "log", rows)
    readers = [read(path, {"x": Label()}, 100) for read in (light.data.arrays, light.data.read)]
    if fault == "cut":
        path.write_bytes(path.read_bytes()[:-5] + bytes(5))
    if fault == "gone":
        path.unlink()
    outcomes = []
    for batches, error in zip(readers, (ours, theirs), strict=True):
        seen = []
        with pytest.raises(error, match=str(path)) as raised:
            seen.extend(batches)
        assert raised.type is error
        outcomes.append((len(seen), light.data.explain(raised.value)))
    assert outcomes[0] == outcomes[1]


@pytest.mark.parametrize("format", ["tfrecord", "parquet", "csv"])
def test_closing_or_dropping_an_iterator_ends_its_threads(tmp_path, format):
    batches = light.data.arrays(write_log(tmp_path, format), SPECS, 8, epochs=None)
    next(iter(batches))
    process, closed = psutil.Process(), []
    threads, files = process.num_threads(), process.num_fds()
    for _ in range(10):
        next(iter(batches))
        closed.append(iter(batches))
        next(closed[-1])
        closed[-1].close()
    assert list(closed[0]) == []
    deadline = time.monotonic() + 30
    while process.num_threads() > threads or process.num_fds() > files:
        assert time.monotonic() < deadline
        time.sleep(0.05)


CHILDREN = """
import sys
sys.modules["tensorflow"] = sys.modules["keras"] = None  # importing them fails
import multiprocessing, threading, light

def check(batches):
    assert sorted(i for batch in batches for i in batch["i"]) == list(range(1003))

def in_forked_child():
    global running
    try:
        next(running)
    except ValueError as error:
        print(error, flush=True)
    del running
    check(batches)

if __name__ == "__main__":
    specs = {"i": light.data.Number(), "seen": light.data.Hashed(None, ragged=True)}
    for log in sys.argv[1:]:
        batches = light.data.arrays(log, specs, 10)
        check(batches)
        running = iter(batches)
        first = next(running)
        for method, *work in ("fork", in_forked_child, []), ("spawn", check, [batches]):
            child = multiprocessing.get_context(method).Process(None, work[0], args=work[1])
            child.start()
            child.join()
            assert child.exitcode == 0
        check([first, *running])
    assert "torch" not in sys.modules
    # Python exits while a daemon thread reads, as one that prefetches would.
    endless = iter(light.data.arrays(log, specs, 10**5, epochs=None))
    next(endless)
    threading.Thread(target=all, args=[endless], daemon=True).start()
"""


def test_it_works_without_tensorflow_and_in_children(tmp_path):
    logs = [write_log(tmp_path / format, format) for format in ("tfrecord", "parquet", "csv")]
    assert (
        run_script(tmp_path / "script.py", CHILDREN, *logs).count("made before the process forked")
        == 3
    )


STALLED = """
import signal, sys, threading, light
from light.data import fetchers

def stall(self, file, fetch=fetchers._Bytes.fetch):
    entered.wait()
    print("waiting", flush=True)
    interrupted.wait()
    fetch(self, file)

entered, interrupted, fetchers._Bytes.fetch = threading.Event(), threading.Event(), stall
signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
batches = light.data.arrays(sys.argv[1], {"i": light.data.Number()}, 999)
reader = iter(batches)
try:
    entered.set()
    next(reader)
except KeyboardInterrupt:
    interrupted.set()
    print(len(next(reader)["i"]))
"""


def test_ctrl_c_ends_a_wait_and_loses_nothing(tmp_path):
    path = write_rows(tmp_path / "log", [{"i": i} for i in range(77)])
    command = [sys.executable, "-c", STALLED, path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "waiting\n"
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=30)[0] == "77\n"
        finally:
            process.kill()


LOADERS = """
import sys
sys.modules["tensorflow"] = None
if sys.argv[1] == "spawn":
    import torch
import light

def numbers(batches, workers, epochs=1):
    loader = torch.utils.data.DataLoader(
        batches, batch_size=None, num_workers=workers, persistent_workers=epochs > 1,
        multiprocessing_context=sys.argv[1] if workers else None, timeout=100 if workers else 0,
    )
    found = []
    for batch in (batch for _ in range(epochs) for batch in loader):
        assert isinstance(batch["seen"].values, torch.Tensor)
        assert (batch["seen"].splits.diff() == batch["i"] % 5 + 1).all()
        assert (FIRST[batch[light.data.FILE]] + batch[light.data.ROW] == batch["i"]).all()
        found += batch["i"].tolist()
    return sorted(found)

def arrays(log, **options):
    specs = {"i": light.data.Number(), "seen": light.data.Hashed(None, ragged=True)}
    return light.data.arrays(log, specs, 37, places=True, shuffle_buffer=99, **options)

if __name__ == "__main__":
    logs, rows = sys.argv[2:], list(range(1003))
    batches = arrays(logs[0])
    import torch
    FIRST = torch.tensor([0, 335, 669])
    assert numbers(batches, 2, epochs=3) == sorted(rows * 3)
    if sys.argv[1] == "spawn":
        sys.exit()

    for log in logs:
        assert numbers(arrays(log), 4) == rows
        for options in {}, {"group_by": "request"}, {"passes": 2}:
            ranks = [arrays(log, shard=(rank, 2), **options) for rank in range(2)]
            assert sorted(numbers(ranks[0], 3) + numbers(ranks[1], 0)) == rows

    class Wrapper(torch.utils.data.IterableDataset):
        def __iter__(self):
            yield from batches
            yield from arrays(log, shard=(torch.utils.data.get_worker_info().id, 2))

    assert numbers(Wrapper(), 2) == sorted(rows * 2)
    try:
        numbers(arrays(log, positions=True), 2)
    except ValueError as error:
        print(error)
"""


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_the_workers_of_a_data_loader_give_each_row_once(tmp_path, method):
    logs = [write_log(tmp_path / format, format) for format in ("parquet", "tfrecord", "csv")]
    output = run_script(tmp_path / "script.py", LOADERS, method, *logs)
    assert method == "spawn" or "A position belongs to one reader" in output
