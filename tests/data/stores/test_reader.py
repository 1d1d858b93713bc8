"""light.data on remote stores."""

import threading
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import light

ROWS = 3000
SPECS = {"row": tf.io.FixedLenFeature([], tf.int64), "noise": light.data.Hashed(97)}


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """The same rows in each format, about 3 MB of them."""
    folder, rng = tmp_path_factory.mktemp("formats"), np.random.default_rng(0)
    table = pa.table({"row": range(ROWS), "noise": [rng.bytes(1000) for _ in range(ROWS)]})
    pq.write_table(table, folder / "parquet", row_group_size=500)
    with tf.io.TFRecordWriter(str(folder / "gzip"), "GZIP") as writer:
        for row in table.to_pylist():
            example = tf.train.Example()
            example.features.feature["row"].int64_list.value.append(row["row"])
            example.features.feature["noise"].bytes_list.value.append(row["noise"])
            writer.write(example.SerializeToString())
    return folder


def contents(files):
    batches = light.data.read(files, SPECS, batch_size=1000).as_numpy_iterator()
    return [{name: values.tolist() for name, values in batch.items()} for batch in batches]


def reading_threads():
    return {t for t in threading.enumerate() if t.name in ("light-fetch", "light-store")}


@pytest.mark.parametrize("format", ["gzip", "parquet"])
def test_batches_equal_the_local_ones_through_dropped_connections(remote, logs, format):
    remote.write(f"{format}/part-0", (logs / format).read_bytes())
    faults = remote.tamper(450_000, remote.hang_up)
    assert contents(f"{remote.url}/{format}/part-*") == contents(logs / format)
    assert faults


def test_a_frozen_store_is_unavailable(remote, logs, freeze):
    file = remote.write("stuck", (logs / "gzip").read_bytes())
    batches = light.data.read(file.url, SPECS, batch_size=10, timeout=1)
    remote.tamper(0, freeze)
    with pytest.raises(tf.errors.UnavailableError, match=f"{file.url}, byte 0"):
        list(batches)


@pytest.mark.parametrize("frozen", [False, True])
def test_dropping_an_iterator_ends_its_threads(remote, logs, freeze, frozen):
    file = remote.write("left", (logs / "gzip").read_bytes())
    batches = light.data.read(file.url, SPECS, batch_size=10, epochs=None, timeout=1000)
    before = reading_threads()
    if frozen:
        remote.tamper(2_500_000, freeze)
    iterator = iter(batches)
    next(iterator)
    time.sleep(0.2)
    threads = reading_threads() - before
    assert threads
    del iterator
    # Only a thread inside a frozen client stays, until the client lets go of it.
    for thread in (t for t in threads if not (frozen and t.name == "light-store")):
        thread.join(20)
        assert not thread.is_alive()
