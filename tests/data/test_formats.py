"""What pyarrow reads is read; the rest is refused by name."""

import gzip
import json
import lzma
import struct
import zipfile

import pyarrow as pa
import pytest
import tensorflow as tf

import light
from light.data import POSITION, Number
from light.errors import InputError
from tests.data.logs import FORMATS, INDEX, column, indices, write_table

ROWS = {"i": range(1003), "k": [i // 3 for i in range(1003)]}


def packed(path, codec):
    data = path.read_bytes()
    with pa.output_stream(str(path), codec) as stream:
        stream.write(data)
    return path


@pytest.mark.parametrize(
    ("format", "codec"),
    [(format, None) for format in [*FORMATS, "arrow stream"]]
    + [(format, codec) for format in ("tfrecord", "jsonl") for codec in ("zstd", "bz2", "gzip")],
)
def test_each_row_once_in_shards_and_after_resuming(tmp_path, format, codec):
    path = write_table(tmp_path / "part", ROWS, format)
    path = packed(path, codec) if codec else path
    assert indices(path) == list(range(1003))
    shards = [indices(path, shard=(index, 3), group_by="k") for index in range(3)]
    assert sorted(i for shard in shards for i in shard) == list(range(1003))
    order = {"shuffle_buffer": 100}
    batches = list(light.data.read(path, INDEX, 64, positions=True, **order))
    rest = indices(path, start=batches[6][POSITION].numpy(), **order)
    assert rest == indices(path, **order)[7 * 64 :]
    assert light.data.estimate_rows(path) == pytest.approx(1003, 0.2)


def test_json_lines_whose_fields_change(tmp_path, caplog):
    rows = [{"i": 0, "x": 1}, {"i": 1, "x": "2.5"}, {"i": 2}, {"i": 3, "x": 0.5}]
    content = [json.dumps(row) for row in rows]
    (tmp_path / "log").write_text("\n".join(content))
    assert column(tmp_path, "x", Number())[::3] == [1, 0.5]
    (tmp_path / "log").write_text("\n".join([*content[:3], '{"i": ', content[3]]))
    with pytest.raises(tf.errors.DataLossError, match="log, line 4"):
        indices(tmp_path)
    assert indices(tmp_path, on_corrupt="skip") == [0, 1, 2, 3]


@pytest.mark.parametrize("format", ["orc", "arrow", "tfrecord"])
def test_a_cut_file_is_noticed(tmp_path, format):
    path = write_table(tmp_path / "part", ROWS, format)
    path = packed(path, "zstd") if format == "tfrecord" else path
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(tf.errors.DataLossError, match="part"):
        indices(path)


def hadoop_snappy(path):
    plain = write_table(path, ROWS, "tfrecord").read_bytes()
    block = pa.compress(plain, "snappy", asbytes=True)
    return struct.pack(">II", len(plain), len(block)) + block


def zipped(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("log.csv", "i\n0\n")
    return path.read_bytes()


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("log.csv.zip", zipped, "zip archive"),
        ("log.tfrecord.snappy", hadoop_snappy, "Hadoop's blocks of snappy"),
        ("log.csv", lambda _: "i\tx\n0\t1\n".encode("utf-16"), "UTF-16"),
        ("log.csv.xz", lambda _: lzma.compress(b"i\n0\n"), "xz"),
        ("log", lambda _: b"1 1:0.5 1007:1\n0 1:2.5 9:1\n", "libsvm"),
        ("log", lambda _: gzip.compress(b"1 0:1:0.5 1:1007:1\n"), "libffm"),
        ("log", lambda _: b"Obj\x01\x04\x14avro.codec", "Avro"),
        ("log.json", lambda _: b'[{"i": 0}]', "JSON array"),
    ],
)
def test_other_formats_are_named(tmp_path, name, content, words):
    (tmp_path / name).write_bytes(content(tmp_path / name))
    with pytest.raises(InputError, match=f"{name} is .*{words}.*does not read"):
        light.data.sample(tmp_path)


def test_a_readme_beside_parquet_is_named(tmp_path):
    write_table(tmp_path / "part-0.parquet", ROWS, "parquet")
    (tmp_path / "README.md").write_text("# Clicks\n\nOne day, sampled.\n")
    with pytest.raises(InputError, match="README.md.*not a parquet file"):
        light.data.sample(tmp_path)


def test_files_that_are_still_being_copied_are_no_data(tmp_path):
    for name in "part-0", "part-1._COPYING_", "part-2.tmp", "day.inprogress/part-3", "_tmp/part-4":
        write_table(tmp_path / name, ROWS, "parquet")
    for files in tmp_path, tmp_path / "*", sorted(tmp_path.iterdir()):
        assert indices(files) == list(range(1003))
    assert len(indices(tmp_path / "part-2.tmp")) == 1003
