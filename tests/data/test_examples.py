"""tf.io specs, with tf.io.parse_example as the oracle."""

import gzip

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import light
from light.errors import InputError
from tests.data.logs import (
    assert_same,
    column,
    example,
    sequence_example,
    stock_buckets,
    write_records,
    write_rows,
)

Fixed, Sequence, Ragged = tf.io.FixedLenFeature, tf.io.FixedLenSequenceFeature, tf.io.RaggedFeature
DTYPES = {"int64_list": tf.int64, "float_list": tf.float32, "bytes_list": tf.string}
INT64 = st.integers(-(2**63), 2**63 - 1) | st.integers(0, 2**40) | st.integers(0, 300)


def check(path, records, specs, batch_size=7):
    batches = list(light.data.read(write_records(path, records), specs, batch_size))
    assert len(batches) == -(-len(records) // batch_size)
    for index, batch in enumerate(batches):
        stock = tf.io.parse_example(records[index * batch_size :][:batch_size], specs)
        assert_same(batch, stock)


def lists(values, size=None):
    return st.none() | st.lists(values, min_size=size or 1, max_size=size or 80)


ROWS = st.fixed_dictionaries(
    {"id": INT64},
    optional={
        "price": lists(st.floats(width=32), 1),
        "word": lists(st.binary(max_size=200), 1),
        "grid": lists(INT64, 4),
        "pairs": st.sampled_from([None, [1.0, 2.0], [1.0, 2.0, 3.0, 4.0]]),
        "a_rather_long_1_name_of_a_list": lists(INT64),
        "a_rather_long_2_name_of_a_list": lists(st.binary(max_size=9)),
        "unasked" * 30: lists(INT64),
    },
)


@given(rows=st.lists(ROWS, min_size=1, max_size=20))
def test_every_spec_equals_stock(tmp_path_factory, rows):
    specs = {
        "id": Fixed([], tf.int64),
        "price": Fixed([1], tf.float32, [0.5]),
        "word": Fixed([], tf.string, "none"),
        "grid": Fixed([2, 2], tf.int64, [[1, 2], [3, 4]]),
        "pairs": Sequence([2], tf.float32, allow_missing=True, default_value=-1.0),
        "a_rather_long_1_name_of_a_list": tf.io.VarLenFeature(tf.int64),
        "a_rather_long_2_name_of_a_list": Ragged(tf.string),
        "nowhere": Sequence([], tf.string, allow_missing=True),
    }
    check(tmp_path_factory.getbasetemp() / "specs", list(map(example, rows)), specs)


def test_composite_specs_equal_stock(tmp_path):
    rows = [{"v": [1.0, 2.0, 3.0, 4.0], "n": [1, 3], "at": [7, 2, 0, 5]}, {}] * 5
    specs = {
        "nested": Ragged(tf.float32, "v", [Ragged.RowLengths("n")], tf.int64),
        "uniform": Ragged(tf.float32, "v", [Ragged.UniformRowLength(2)], tf.int64),
    }
    check(tmp_path / "a", list(map(example, rows)), specs)
    check(
        tmp_path / "b",
        list(map(example, rows)),
        {"s": tf.io.SparseFeature("at", "v", tf.float32, 8)},
    )


def field(number, payload):
    return bytes([number << 3 | 2, len(payload)]) + payload


def test_unusual_encodings_equal_stock(tmp_path):
    def entry(name, value):
        return field(1, field(1, name) + field(2, value))

    records = [
        field(1, entry(b"n", field(3, b"\x08\x05\x08\xac\x02"))),  # not packed
        field(1, entry(b"x", field(2, b"\x0d\x00\x00\x80\x3f" * 2))),
        field(1, field(1, field(2, field(3, b"\x08\x07")) + field(1, b"n"))),  # value before key
        example({"n": 1, "x": 2.0}) + example({"n": [3, 4]}),  # merged: the last one wins
        b"\x18\x01" + example({"n": 9}) + field(7, b"other"),  # unknown fields
        example({"n": [], "": 1}),
        b"",
    ]
    check(tmp_path / "log", records, {"n": Ragged(tf.int64), "x": Ragged(tf.float32)})


@pytest.mark.parametrize(
    ("value", "spec", "cause"),
    [
        (None, Fixed([], tf.int64), "is missing, and has no default_value"),
        ([], Fixed([], tf.int64, 0), "holds 0 values, but its shape needs 1"),
        ([1, 2], Fixed([], tf.int64), "holds 2 values"),
        (1.0, Fixed([], tf.int64), "holds floats, but is read as tf.int64"),
        ("a", Ragged(tf.int64), "holds strings"),
        ([1, 2, 3], Sequence([2], tf.int64, True), "holds 3 values, which is no multiple"),
    ],
)
def test_what_stock_refuses_names_file_record_and_column(tmp_path, value, spec, cause):
    good = [1, 2] if isinstance(spec, Sequence) else 1
    rows = [{"x": good}] * 299 + [{"x": value}]
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.io.parse_example([example(rows[-1])], {"x": spec})
    path = write_rows(tmp_path / "log", rows)
    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        column(path, "x", spec)
    message = light.data.explain(caught.value)
    assert message.startswith(f"{path}, record 300 at offset ")
    assert f'"x" {cause}' in message
    assert message.endswith(".")


@pytest.mark.parametrize(
    "spec",
    [
        Fixed([], tf.int32),
        Fixed([None], tf.int64),
        Fixed([2], tf.int64, 1),
        Sequence([], tf.int64),
        "id",
    ],
)
def test_a_bad_spec_is_refused_at_the_call(tmp_path, spec):
    with pytest.raises(InputError, match='"x"'):
        light.data.read(write_rows(tmp_path / "log", [{"x": 1}]), {"x": spec}, 1)


def stock_records(path):
    compression = "GZIP" if path.read_bytes()[:2] == b"\x1f\x8b" else ""
    return list(tf.data.TFRecordDataset(str(path), compression).as_numpy_iterator())


def test_every_shared_file_equals_stock(shared_data):
    paths = sorted((shared_data / "tfrecord").iterdir())
    assert paths
    for path in paths:
        records = stock_records(path)
        assert next(iter(light.data.records(path, len(records)))).numpy().tolist() == records
        parsed = [tf.train.SequenceExample.FromString(record) for record in records[:2000]]
        context, steps = {}, {}
        for each in parsed:
            for name, value in each.context.feature.items():
                if kind := value.WhichOneof("kind"):
                    context[name] = Ragged(DTYPES[kind])
            for name, values in each.feature_lists.feature_list.items():
                steps[name] = Ragged(DTYPES[values.feature[0].WhichOneof("kind")])
        [batch] = light.data.read(path, context, len(records), sequence_features=steps)
        stock_steps = tf.io.parse_sequence_example(records, None, steps)[1] if steps else {}
        assert_same(batch, tf.io.parse_example(records, context) | stock_steps)


SEQUENCES = [
    sequence_example(
        {"u": 1}, {"xy": [[1.0, 2.0], [3.0, 4.0]], "w": [["a"], ["b", "c"]], "id": [5, 6, 7]}
    ),
    sequence_example({"u": 2}, {"xy": [], "n": [[1], [], [2, 3]]}),
]


def test_sequence_examples_equal_stock(tmp_path):
    context = {"u": Fixed([], tf.int64)}
    steps = {
        "xy": Sequence([2], tf.float32),
        "id": Sequence([], tf.int64, allow_missing=True),
        "w": tf.io.VarLenFeature(tf.string),
        "n": Ragged(tf.int64),
    }
    path = write_records(tmp_path / "log", SEQUENCES)
    [batch] = light.data.read(path, context, 2, sequence_features=steps)
    stock = tf.io.parse_sequence_example(SEQUENCES, context, steps)
    assert_same(batch, stock[0] | stock[1])


def test_feature_lists_can_be_hashed_or_required(tmp_path):
    path = write_records(tmp_path / "log", SEQUENCES)
    [batch] = light.data.read(
        path, {}, 2, sequence_features={"id": light.data.Hashed(99, length=2)}
    )
    assert batch["id"].numpy().tolist() == [stock_buckets([6, 7], 99), [-1, -1]]
    with pytest.raises(tf.errors.InvalidArgumentError, match='record 2 .*"id" is missing'):
        list(light.data.read(path, {}, 2, sequence_features={"id": Sequence([], tf.int64)}))


@pytest.mark.parametrize("buffer_size", [1, 13, 4096, None])
def test_compression_is_told_from_content(tmp_path, buffer_size):
    rng = np.random.default_rng(0)
    # The first frame of the first file begins with gzip's two magic bytes.
    parts = [[bytes(0x8B1F)], *([rng.bytes(size) for size in (0, 5, 300)] for _ in range(4)), []]
    kinds = ["", "gzip", "zlib", "", "zlib", "gzip"]
    for index, (records, kind) in enumerate(zip(parts, kinds, strict=True)):
        write_records(tmp_path / f"part-{index}.gz", records, kind)
    plain = (tmp_path / "part-3.gz").read_bytes()
    with gzip.open(tmp_path / "member", "wb") as named:
        named.write(plain[20:])
    members = gzip.compress(plain[:20]) + (tmp_path / "member").read_bytes() + bytes(9)
    (tmp_path / "part-3.gz").write_bytes(members)
    (tmp_path / "part-4.gz").write_bytes((tmp_path / "part-4.gz").read_bytes() * 2)
    parts[4] *= 2
    (tmp_path / "part-6").touch()

    files = tmp_path / ("part-[1-6]*" if buffer_size == 1 else "part-*")
    found = light.data.records(files, cycle_length=1, buffer_size=buffer_size)
    expected = [record for part in parts[buffer_size == 1 :] for record in part]
    assert list(found.as_numpy_iterator()) == expected


def test_records_larger_than_a_block(tmp_path):
    records = [b"a", np.random.default_rng(0).bytes(3 << 20), b"b", bytes(1 << 20)]
    path = write_records(tmp_path / "log", records, "gzip")
    assert list(light.data.records(path).as_numpy_iterator()) == records
