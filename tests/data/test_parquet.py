"""Parquet as Spark, pandas and Polars write it."""

import datetime
import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import light
from light.data import Hashed, Number
from light.data.formats import parquet
from light.data.formats.chunks import Chunks
from light.errors import InputError
from tests.data.logs import assert_same, column, stock_buckets, write_rows

Fixed = tf.io.FixedLenFeature
BUCKETS = 2**40


@pytest.fixture(autouse=True, params=["pyarrow", "core"])
def decoder_of_small_files(request, monkeypatch):
    if request.param == "core":
        monkeypatch.setattr(parquet, "_LEAST_GROUP_ROWS", 0)


def write(path, **columns):
    pq.write_table(pa.table(columns), path)
    return path


def test_batches_equal_those_of_tfrecord(tmp_path):
    rng = np.random.default_rng(0)
    rows = [
        {
            "n": int(rng.integers(99)),
            "x": float(np.float32(rng.random())) if i % 3 else None,
            "grid": rng.integers(9, size=4).tolist(),
            "words": [f"w{w}" for w in range(i % 4)] or None,
            "ids": rng.integers(10**12, size=i % 9).tolist(),
        }
        for i in range(500)
    ]
    specs = {
        "n": Fixed([], tf.int64),
        "x": Fixed([], tf.float32, 7.0),
        "grid": Fixed([2, 2], tf.int64),
        "words": tf.io.VarLenFeature(tf.string),
        "ids": Hashed(1009, 5),
        "later": Fixed([], tf.string, "none"),
    }
    tables, records = (
        list(
            light.data.read(write_rows(tmp_path / kind, rows, kind), specs, 64, shuffle_buffer=200)
        )
        for kind in ("parquet", "plain")
    )
    assert_same(tables, records)


@pytest.mark.parametrize(
    "kind",
    [pa.int8(), pa.uint16(), pa.int32(), pa.uint64(), pa.float16(), pa.float32(), pa.float64(),
     pa.decimal128(20, 0), pa.decimal128(30, 2), pa.string(), pa.large_string(), pa.string_view(),
     pa.large_binary(), pa.binary(3), pa.dictionary(pa.int8(), pa.string())],
    ids=str,
)  # fmt: skip
def test_an_id_is_the_same_in_every_type(tmp_path, kind):
    ids = pa.array(["123", None, "100"]).cast(kind)
    a, b = stock_buckets([123, 100], BUCKETS)
    path = write(
        tmp_path / "log",
        one=ids,
        lists=pa.LargeListArray.from_arrays([0, 3, 3, 3], ids, mask=pa.array([False, True, False])),
    )
    assert column(path, "one", Hashed(BUCKETS)) == [a, -1, b]
    assert column(path, "lists", Hashed(BUCKETS, ragged=True)) == [[a, -1, b], [], []]


def test_other_types(tmp_path):
    moment = datetime.datetime(2020, 1, 2, 0, 0, 0)
    path = write(
        tmp_path / "log",
        huge=pa.array([2**64 - 1], pa.uint64()),
        flag=[True],
        money=[Decimal("1.25")],
        at=pa.array([moment], pa.timestamp("ms", "UTC")),
        day=[moment.date()],
        pair=pa.array([[1.5, 2.5]], pa.list_(pa.float64(), 2)),
        user=[{"age": 30, "home": {"city": "x"}}],
        nested=[[[1, 2], [3]]],
        nothing=[None],
        table=pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int64())),
    )
    assert column(path, "huge", Hashed(BUCKETS)) == stock_buckets([str(2**64 - 1)], BUCKETS)
    assert column(path, "flag", Fixed([], tf.int64)) == [1]
    assert column(path, "money", Number()) == [1.25]
    assert column(path, "at", Fixed([], tf.int64)) == [1_577_923_200_000]
    assert (
        column(path, "at", Number()) == column(path, "day", Number()) == [np.float32(1_577_923_200)]
    )
    assert column(path, "pair", Fixed([2], tf.float32)) == [[1.5, 2.5]]
    assert column(path, "user.home.city", Fixed([], tf.string)) == [b"x"]
    assert column(path, "nested", Number(ragged=True)) == [[1, 2, 3]]
    assert column(path, "nothing", Hashed(9, 2)) == [[-1, -1]]
    steps = {"nested": tf.io.RaggedFeature(tf.int64)}
    [batch] = light.data.read(path, {}, 1, sequence_features=steps)
    assert batch["nested"].to_list() == [[[1, 2], [3]]]
    with pytest.raises(tf.errors.InvalidArgumentError, match='"table" holds map'):
        column(path, "table", Hashed(9))


def test_pandas_and_polars_share_a_folder(tmp_path):
    pd.DataFrame({"id": [1, None], "kind": pd.Categorical(["a", "b"])}).to_parquet(tmp_path / "0")
    pl.DataFrame({"ID": pl.Series([3], dtype=pl.UInt8), "kind": ["c"]}).write_parquet(
        tmp_path / "1"
    )
    pl.DataFrame({"kind": pl.Series(["d"], dtype=pl.Categorical)}).write_parquet(tmp_path / "2")
    one, three = stock_buckets([1, 3], BUCKETS)
    assert column(tmp_path, "id", Hashed(BUCKETS)) == [one, -1, three, -1]
    assert column(tmp_path, "kind", Fixed([], tf.string)) == [b"a", b"b", b"c", b"d"]


def test_partition_folders_are_columns(tmp_path):
    table = pa.table({"i": [0, 1, 2], "hour": [7, 8, None], "site": ["a/b", "c d", "e"]})
    pq.write_to_dataset(table, tmp_path, partition_cols=["hour", "site"])
    (tmp_path / "_SUCCESS").touch()
    assert column(tmp_path, "i", Fixed([], tf.int64)) == [0, 1, 2]
    assert column(tmp_path, "hour", Fixed([], tf.int64, -1)) == [7, 8, -1]
    assert column(tmp_path, "site", Fixed([], tf.string)) == [b"a/b", b"c d", b"e"]


def test_a_column_that_no_file_has(tmp_path):
    with pytest.raises(InputError, match='log has no column "item_di". Did you mean "item_id"'):
        column(write(tmp_path / "log", item_id=[1]), "item_di", Hashed(9))


def test_only_the_columns_asked_for_are_read(tmp_path):
    path = write(tmp_path / "log", a=[1, 2], b=["x", "y"])
    chunk, data = pq.read_metadata(path).row_group(0).column(1), bytearray(path.read_bytes())
    start, size = chunk.dictionary_page_offset, chunk.total_compressed_size
    data[start : start + size] = b"\xff" * size
    path.write_bytes(data)
    assert column(path, "a", Number()) == [1, 2]
    with pytest.raises(tf.errors.DataLossError):
        column(path, "b", Hashed(9))


def leaves(cell):
    return [leaf for item in cell for leaf in leaves(item)] if isinstance(cell, list) else [cell]


def test_every_shared_file_equals_pyarrow(shared_data):
    paths = sorted((shared_data / "parquet").iterdir())
    assert paths
    for path in paths:
        table = pq.read_table(path).flatten()
        for name, values in zip(table.column_names, table.columns, strict=True):
            if pa.types.is_timestamp(values.type):
                values = values.cast(pa.int64())
            rows = [[] if cell is None else leaves(cell) for cell in values.to_pylist()]
            flat = [leaf for row in rows for leaf in row]
            if any(isinstance(leaf, str | bytes) for leaf in flat):
                dtype, flat = tf.string, [leaf or "" for leaf in flat]
            elif any(isinstance(leaf, float) for leaf in flat):
                dtype = tf.float32
            else:
                dtype, flat = tf.int64, [-(2**63) if leaf is None else int(leaf) for leaf in flat]
            [batch] = light.data.read(path, {name: tf.io.RaggedFeature(dtype)}, len(table))
            assert batch[name].row_lengths().numpy().tolist() == list(map(len, rows)), (path, name)
            np.testing.assert_array_equal(batch[name].values, tf.constant(flat, dtype))


def test_small_neighbouring_chunks_come_in_one_request():
    class Stream(io.BytesIO):
        def readinto(self, room):
            requests.append((self.tell(), len(room)))
            return super().readinto(room)

    data, requests = np.random.default_rng(0).bytes(4 << 20), []
    extents = [
        (4, 100),
        (100, 900),
        (1000, 3000),
        (3000, 5000),
        (99_000, 99_500),
        (1 << 20, 3 << 20),
    ]
    chunks = Chunks("file", Stream(data))
    chunks._request_size = 4000
    chunks.expect(range(*extent) for extent in extents)
    for start, stop in [*extents, (50, 60), (len(data) - 5, len(data) + 5)]:
        chunks.seek(start)
        assert chunks.read_buffer(stop - start).to_pybytes() == data[start:stop]
    assert requests[:4] == [(4, 2996), (3000, 2000), (99_000, 500), (1 << 20, 2 << 20)]
