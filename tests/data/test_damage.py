"""Damage is an error that names its place, or a logged loss; never a shorter epoch."""

import gzip
import struct
import zlib

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import light
from tests.data.logs import example, frame_starts, indices, write_records, write_rows

ROWS = [{"i": i} for i in range(12)]
EVERY = list(range(12))


def refused(path, match="", **options):
    with pytest.raises(tf.errors.DataLossError, match=f"{path.name}, .*offset \\d+.*{match}"):
        indices(path, **options)


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 0x10]) + data[at + 1 :]


@pytest.mark.parametrize("kind", ["plain", "gzip", "zlib"])
def test_a_cut_anywhere_is_noticed(tmp_path, kind):
    path = write_rows(tmp_path / "log", ROWS[:4], kind)
    data = path.read_bytes()
    unnoticeable = frame_starts(data) if kind == "plain" else [0]
    for size in set(range(len(data))) - set(unnoticeable):
        path.write_bytes(data[:size])
        refused(path)


def test_a_cut_gzip_that_ends_at_a_record_is_noticed(tmp_path):
    path = write_rows(tmp_path / "log", ROWS)
    deflater = zlib.compressobj(wbits=31)
    path.write_bytes(deflater.compress(path.read_bytes()) + deflater.flush(zlib.Z_FULL_FLUSH))
    refused(path, "the file is cut")


@pytest.mark.parametrize("kind", ["plain", "gzip", "zlib"])
def test_a_flipped_bit_anywhere_is_noticed(tmp_path, kind):
    path = write_rows(tmp_path / "log", ROWS[:4], kind)
    data = path.read_bytes()
    for at in range(10 if kind == "gzip" else 0, len(data)):  # gzip's header has no checksum
        path.write_bytes(flipped(data, at))
        try:
            assert indices(path) == EVERY[:4]  # deflate has a few bits that mean nothing
            assert kind != "plain"
        except tf.errors.DataLossError as error:
            assert f"{path}, record" in error.message


def test_the_batches_before_the_damage_arrive(tmp_path):
    path = write_rows(tmp_path / "log", ROWS)
    starts = frame_starts(path.read_bytes())
    path.write_bytes(flipped(path.read_bytes(), starts[7] + 14))
    records = iter(light.data.records(path))
    assert [next(records).numpy() for _ in range(7)] == list(map(example, ROWS[:7]))
    with pytest.raises(
        tf.errors.DataLossError, match=f"record 8 at offset {starts[7]}: .*checksum"
    ):
        next(records)


@pytest.mark.parametrize("content", [b"some notes\n" * 9, gzip.compress(bytes(99)), b"\x89PNG"])
def test_a_file_of_no_known_format(tmp_path, content):
    (tmp_path / "log").write_bytes(content)
    refused(tmp_path / "log", "not a TFRecord file")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("gzip", "parquet"),
        ("plain", "csv"),
        ("parquet", "gzip"),
        ("csv", "plain"),
        ("csv", "parquet"),
    ],
)
def test_a_file_of_another_format_than_the_rest(tmp_path, first, second):
    write_rows(tmp_path / "a", ROWS, first)
    write_rows(tmp_path / "b", ROWS, second)
    with pytest.raises(tf.errors.DataLossError, match=r"/b, .*offset"):
        indices(tmp_path)


def test_records_that_are_no_examples(tmp_path, caplog):
    path = write_records(tmp_path / "log", [example(ROWS[0]), b'{"i": 1}', example(ROWS[2])])
    refused(path, "not a tf.train.Example")
    assert indices(path, on_corrupt="skip") == [0, 2]
    assert "record 2" in caplog.text


def test_a_huge_record_is_refused_from_its_header(tmp_path):
    path = tmp_path / "log"
    length = struct.pack("<Q", 2**50)
    checksum = write_records(path, [length]).read_bytes()[-4:]  # a length's is like a record's
    path.write_bytes(length + checksum + bytes(99))
    refused(path, f"{2**50} bytes, and max_record_size is {256 << 20}")
    refused(write_rows(path, ROWS), "max_record_size is 5", max_record_size=5)


def test_skipping_loses_only_the_damaged_records(tmp_path, caplog):
    path = write_rows(tmp_path / "a", ROWS)
    starts = frame_starts(path.read_bytes())
    path.write_bytes(flipped(flipped(path.read_bytes(), starts[2] + 1), starts[5] + 14)[:-3])
    cut = write_rows(tmp_path / "b", ROWS, "gzip")
    cut.write_bytes(cut.read_bytes()[:-4])

    found = indices(tmp_path, on_corrupt="skip", cycle_length=1)
    assert found == [i for i in EVERY if i not in (2, 5, 11)] + EVERY
    length, record, end, trailer = caplog.messages
    assert f"{path}, record 3 at offset {starts[2]}" in length
    assert record.endswith(f"Skipped {starts[6] - starts[5]} bytes.")
    assert end.endswith("Skipped the rest of the file.")
    assert str(cut) in trailer


def test_damaged_parquet(tmp_path, caplog):
    path = tmp_path / "log"
    pq.write_table(pa.Table.from_pylist(ROWS), path, row_group_size=4, write_page_checksum=True)
    data, chunk = path.read_bytes(), pq.read_metadata(path).row_group(1).column(0)
    path.write_bytes(flipped(data, chunk.data_page_offset - 2))
    refused(path, "CRC")
    assert indices(path, on_corrupt="skip") == EVERY[:4] + EVERY[8:]
    assert "row group 1" in caplog.text
    assert "Skipped 4 rows" in caplog.text
    path.write_bytes(data[:-20])
    refused(path)
    assert indices(path, on_corrupt="skip") == []


def test_damaged_csv(tmp_path, caplog):
    path = tmp_path / "log.csv"
    path.write_text("i,x\n0,a\n1\n2,c\n3,d\n")
    with pytest.raises(
        tf.errors.DataLossError, match="log.csv, line 3: the row has 1 fields, not 2"
    ):
        indices(path)
    assert indices(path, on_corrupt="skip") == [0, 2, 3]
    assert "line 3" in caplog.text
    path.write_bytes(gzip.compress(b"i,x\n" + b"0,a\n" * 999)[:-4])
    refused(path)


def test_a_file_that_changes_after_it_was_listed(tmp_path):
    path = write_rows(tmp_path / "log", ROWS)
    dataset = light.data.records(path)
    path.write_bytes(path.read_bytes()[: frame_starts(path.read_bytes())[5]])
    with pytest.raises(tf.errors.DataLossError, match="bytes when it was listed"):
        list(dataset)
    path.unlink()
    with pytest.raises(tf.errors.NotFoundError, match=str(path)):
        list(dataset)
