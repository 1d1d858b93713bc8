"""One cell means the same in every format."""

import datetime
import uuid
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import light
from light.data import Hashed, Label, Number
from tests.data.logs import (
    FORMATS,
    column,
    sequence_example,
    stock_buckets,
    write_records,
    write_table,
)

BUCKETS = 2**40
LISTS = [[1102, 7, 55, 7], [31], [], [8, 90210], [1, 2, 3, 4, 5, 6], [40, 41, 42]]


def joined(mark, before="", after="", entry="{}"):
    return lambda ids: before + mark.join(map(entry.format, ids)) + after


WRITTEN = {
    **{
        repr(mark): joined(mark)
        for mark in ["|", "^", ",", ";", " ", "\x02", ", ", " | ", "#", "/"]
    },
    "python": str,
    "json strings": joined(",", "[", "]", '"{}"'),
    "numpy": lambda ids: str(np.array(ids, int)),
    "numpy 2": lambda ids: str(list(np.array(ids, int))),
    "numpy 2 strings": lambda ids: str(list(np.array(ids, str))),
    "floats": joined(", ", "[", "]", "{}.0"),
    "tuple": lambda ids: str(tuple(ids)),
    "braces": joined(",", "{", "}"),
    "scala": joined(", ", "WrappedArray(", ")"),
}


def expected(lists):
    return [stock_buckets(ids, BUCKETS) if ids else [] for ids in lists]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("form", WRITTEN)
def test_a_list_written_as_text(tmp_path, format, form):
    path = write_table(tmp_path / "log", {"i": range(6), "x": map(WRITTEN[form], LISTS)}, format)
    given = {"separator": form[1]} if form in ("'#'", "'/'") else {}
    assert column(path, "x", Hashed(BUCKETS, ragged=True, **given)) == expected(LISTS)
    assert column(path, "x", Number(ragged=True, **given)) == LISTS
    assert [cell or [] for cell in light.data.sample(path)["x"].to_pylist()] == LISTS


@pytest.mark.parametrize("format", FORMATS)
def test_a_separator_parts_nothing_else_and_weights_are_no_ids(tmp_path, format):
    cells = {"tags": ["hats, wool|new york", "a;b"], "w": ["t1:0.5|t2:1", "urn:7:0.25"]}
    path = write_table(tmp_path / "log", cells, format)
    assert column(path, "tags", Hashed(BUCKETS, ragged=True, separator="|")) == expected(
        [["hats, wool", "new york"], ["a;b"]]
    )
    spec = Hashed(BUCKETS, ragged=True, separator="|", weighted=True)
    assert column(path, "w", spec) == expected([["t1", "t2"], ["urn:7"]])


@pytest.mark.parametrize("format", ["parquet", "tfrecord"])
def test_a_real_list_with_one_entry_is_not_split(tmp_path, format):
    lists = [["a,b"], ["c", "d|e"]]
    path = write_table(tmp_path / "log", {"x": lists}, format)
    assert column(path, "x", Hashed(BUCKETS, ragged=True)) == expected(lists)


@pytest.mark.parametrize(
    "cells",
    [
        ["Shoes, boots 1", "Shoes, boots 2", "Hats, caps 3"] * 10
        + [f"Tie, red {n}" for n in range(40)]
        + ["Shoes | Shop"],
        ["new york", "paris", "rio de janeiro"],
        [str(uuid.UUID(int=n * 7**40)) for n in range(9)],
        ["Jan 5, 2027", "Feb 17, 2027"],
        ["2027-01-02 10:00:00", "2027-01-02 11:30:00"],
        [f"{n}.5" for n in range(30)] + ["about 3.5"],
        ["52.5,13.4", "48.1,11.6"],
        ['{"a": 1}', '{"a": 2, "b": 3}'],
    ],
)
def test_text_that_is_no_list(tmp_path, cells):
    path = write_table(tmp_path / "log", {"i": range(len(cells)), "x": cells}, "csv")
    assert light.data.sample(path)["x"].to_pylist() == cells


def test_a_feature_list_is_a_list(tmp_path):
    steps = [[3, 4, None, 5], [], [[6, 7], 8]]
    records = [sequence_example({"i": 0}, {"x": own}) for own in steps]
    path = write_records(tmp_path / "log", records)
    [three, four, five], last = stock_buckets([3, 4, 5], BUCKETS), stock_buckets([6, 7, 8], BUCKETS)
    assert column(path, "x", Hashed(BUCKETS, ragged=True)) == [[three, four, -1, five], [], last]
    assert column(path, "x", Hashed(BUCKETS, 2))[2] == last[1:]
    assert light.data.sample(path)["x"].to_pylist()[2] == [6, 7, 8]
    with pytest.raises(tf.errors.InvalidArgumentError, match='record 2.*"x" differs'):
        list(light.data.read(path, {"x": Hashed(9, 9)}, 9, group_by="i", shared=["x"]))


@pytest.mark.parametrize("format", ["parquet", "orc", "arrow", "jsonl"])
def test_a_list_of_structs_is_a_list_for_each_field(tmp_path, format):
    events = [
        [{"id": 3, "seconds": 0.5}, {"id": 4, "seconds": 2.0}],
        None,
        [{"id": 5, "seconds": None}],
    ]
    path = write_table(tmp_path / "log", {"i": range(3), "events": events}, format)
    assert column(path, "events.id", Hashed(BUCKETS, ragged=True)) == expected([[3, 4], [], [5]])
    assert light.data.sample(path)["events.seconds"].to_pylist() == [[0.5, 2.0], None, [None]]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    ("one", "zero"), [("1", "0"), ("yes", "no"), ("Y", "N"), ("TRUE", "false"), ("1.0", "0.0")]
)
def test_labels_as_words(tmp_path, format, one, zero):
    path = write_table(tmp_path / "log", {"i": range(3), "y": [one, zero, one]}, format)
    assert column(path, "y", Label()) == [1, 0, 1]


@pytest.mark.parametrize("format", FORMATS)
def test_minus_one_is_a_label_only_where_zero_is_none(tmp_path, format):
    path = write_table(tmp_path / "log", {"a": [1, -1, 1], "b": [1, -1, 0]}, format)
    assert column(path, "a", Label(non_click=-1)) == [1, 0, 1]
    for label, cause in (Label(), 'd? 2.*"b" holds -1'), (Label(-1), 'd? 3.*"b" holds 0'):
        with pytest.raises(tf.errors.InvalidArgumentError, match=cause):
            column(path, "b", label)


@pytest.mark.parametrize("format", FORMATS)
def test_numbers_as_text(tmp_path, format):
    cells = ["1.5", "24 660", "1\u00a0234\u00a0567", "?", " -3 "]
    path = write_table(tmp_path / "log", {"i": range(5), "x": cells}, format)
    np.testing.assert_array_equal(column(path, "x", Number()), [1.5, 24660, 1234567, np.nan, -3])


@pytest.mark.parametrize("format", FORMATS)
def test_a_second_view_of_a_column_never_fails(tmp_path, format):
    path = write_table(
        tmp_path / "log", {"n": [3.0, 2.5, 2.0**24], "id": ["7", "guest", "8"]}, format
    )
    specs = {"a": Hashed(BUCKETS, column="n", lenient=True), "b": Number(column="id", lenient=True)}
    [batch] = light.data.read(path, specs, 9)
    assert batch["a"].numpy().tolist() == [*stock_buckets([3], BUCKETS), -1, -1]
    np.testing.assert_array_equal(batch["b"], [7, np.nan, 8])


def test_an_id_with_a_zero_fraction_beside_a_word(tmp_path):
    path = write_table(tmp_path / "log", {"i": [0, 1], "x": ["123.0", "guest"]}, "csv")
    assert column(path, "x", Hashed(BUCKETS)) == stock_buckets(["123", "guest"], BUCKETS)
    assert column(path, "x", Hashed(BUCKETS, verbatim=True))[:1] == stock_buckets(
        ["123.0"], BUCKETS
    )


@pytest.mark.parametrize("format", FORMATS)
def test_folders_are_columns_of_text(tmp_path, format):
    for code, hour in ("007", 7), ("7", 8):
        write_table(
            tmp_path / f"lr=0.1/log/code={code}/hour={hour}/part", {"i": [0], "j": [1]}, format
        )
    log = tmp_path / "lr=0.1/log"
    assert column(log, "code", Hashed(BUCKETS)) == stock_buckets(["007", "7"], BUCKETS)
    assert column(log, "hour", Number()) == [7, 8]
    for files in log, log / "*/*/part", sorted(log.rglob("part")):
        assert light.data.sample(files).to_pydict() == {
            "i": [0, 0], "j": [1, 1], "code": ["007", "7"], "hour": [7, 8],
        }  # fmt: skip


def test_decimals_uuids_and_far_times(tmp_path):
    key, far = uuid.UUID(int=7**40), datetime.datetime(9999, 12, 31)
    columns = {
        "numeric": pa.array([Decimal(15), None], pa.decimal128(38, 9)),
        "long": pa.array([Decimal(10**17 + 1), None], pa.decimal128(38, 9)),
        "key": pa.array([key.bytes, None], pa.uuid()),
        "until": pa.array([far, None], pa.timestamp("us")),
    }
    pq.write_table(pa.table(columns), tmp_path / "log", use_deprecated_int96_timestamps=True)
    for name, text in {"numeric": "15", "long": str(10**17 + 1), "key": str(key)}.items():
        assert column(tmp_path, name, Hashed(BUCKETS)) == [*stock_buckets([text], BUCKETS), -1]
    seconds = far.replace(tzinfo=datetime.UTC).timestamp()
    assert column(tmp_path, "until", Number())[0] == np.float32(seconds)
