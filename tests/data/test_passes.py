"""A shuffle that spans the log."""

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf

import light
from light.data import FILE, POSITION, ROW, Hashed, Number
from tests.data.logs import INDEX, assert_same, indices, write_table

ROWS = 5_003
SPANNING = {"passes": 7, "shuffle_buffer": 2_000}


@pytest.fixture(params=["parquet", "csv", "tfrecord"])
def log(tmp_path, request):
    for name, numbers in ("a", range(1_200)), ("b", range(1_200, ROWS)):
        columns = {
            "i": numbers,
            "k": [i // 3 for i in numbers],
            "x": [None if i % 5 == 0 else i / 2 for i in numbers],
            "words": [[f"w{i}", "w"][: i % 3] or None for i in numbers],
        }
        write_table(tmp_path / name, columns, request.param)
    return tmp_path


def test_each_window_is_drawn_from_the_whole_log(log):
    order = indices(log, epochs=2, **SPANNING)
    first, second = order[:ROWS], order[ROWS:]
    assert sorted(first) == sorted(second) == list(range(ROWS))
    assert len(set(first[:700]) & set(second[:700])) < 200
    for part in np.array_split(first, 20):
        assert np.mean(part) == pytest.approx(ROWS / 2, 0.15)


def test_shards_span_the_log_and_keep_requests_whole(log):
    shards = [indices(log, shard=(index, 3), group_by="k", **SPANNING) for index in range(3)]
    assert sorted(np.concatenate(shards)) == list(range(ROWS))
    for shard in shards:
        assert np.mean(shard) == pytest.approx(ROWS / 2, 0.1)
        assert (np.diff(np.array(shard) // 3) != 0).sum() + 1 == len({i // 3 for i in shard})


def test_rows_keep_their_values_and_places(log):
    specs = INDEX | {"x": Number(), "words": Hashed(2**40, 2)}
    [plain], [mixed] = (
        light.data.read(log, specs, ROWS, places=True, cycle_length=1, **options)
        for options in ({}, SPANNING)
    )
    assert_same({name: tf.gather(plain[name], mixed["i"]) for name in plain}, mixed)
    np.testing.assert_array_equal(mixed["i"], 1_200 * mixed[FILE] + mixed[ROW])


def test_resuming(log):
    batches = list(light.data.read(log, INDEX, 311, positions=True, **SPANNING))
    whole = indices(log, **SPANNING)
    for done in 1, 5, 16:
        start = batches[done - 1][POSITION].numpy()
        assert indices(log, start=start, **SPANNING) == whole[311 * done :]


def test_an_empty_pass_does_not_end_the_epoch(tmp_path):
    write_table(tmp_path / "log", {"i": range(3)}, "parquet")
    assert sorted(indices(tmp_path, passes=50, epochs=2)) == [0, 0, 1, 1, 2, 2]
    assert indices(tmp_path, passes=5, epochs=None, subset=(0, 1e-9)) == []


def test_a_request_of_no_end_is_refused(tmp_path):
    write_table(tmp_path / "log", {"i": range(100_001), "k": [0] * 100_001}, "parquet")
    with pytest.raises(tf.errors.InvalidArgumentError, match='row 100001: .*"k"'):
        indices(tmp_path, group_by="k")


@pytest.mark.parametrize("options", [{"subset": (0, 0.01)}, {"passes": 100}])
def test_a_window_of_scattered_rows_does_not_hold_the_log(tmp_path, options):
    text = np.arange(300_000).astype("U100") + "x" * 90
    for part in range(6):
        write_table(tmp_path / str(part), {"x": text}, "parquet")
    spec, before = {"x": tf.io.FixedLenFeature([], tf.string)}, pa.total_allocated_bytes()
    batches = iter(
        light.data.read(tmp_path, spec, 9, shuffle_buffer=10**5, cycle_length=1, **options)
    )
    next(batches)
    assert pa.total_allocated_bytes() - before < 0.4 * 6 * 300_000 * 95
