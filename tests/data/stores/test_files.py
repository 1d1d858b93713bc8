import gzip
import os
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow.fs import FileSelector

from light.data.stores import File, ShortFileError, filesystem, open_file


def test_reads_and_seeks(store, data):
    with open_file(store.write("whole", data)) as stream:
        assert stream.read() == data
        assert stream.read(1) == b""
        buffer = bytearray(1 << 20)
        assert stream.seek(1_500_001) == 1_500_001
        assert stream.readinto(buffer) == len(buffer)
        assert buffer == data[1_500_001 : stream.tell()]
        stream.seek(-7, os.SEEK_END)
        assert stream.read(100) == data[-7:]
        stream.seek(-len(data), os.SEEK_CUR)
        assert stream.read(3) == data[:3]


def test_bytes_come_as_stored(store):
    for name, content in {"a.gz": gzip.compress(b"abc"), "empty": b"", "a b%20#?é": b"1"}.items():
        with open_file(store.write(name, content)) as stream:
            assert stream.read() == content


def test_pyarrow_reads_parquet_from_it(store):
    table, sink = pa.table({"a": range(1000), "b": [0.5] * 1000}), pa.BufferOutputStream()
    pq.write_table(table, sink, row_group_size=300)
    with open_file(store.write("table", sink.getvalue())) as stream:
        assert pq.ParquetFile(stream).read(["a"]) == table.select(["a"])


def test_a_file_that_changed_since_it_was_listed(store):
    url = store.write("changed", b"0123456789").url
    with open_file(File(url, 4)) as stream:
        assert stream.read() == b"0123"
    with open_file(File(url, 11)) as stream, pytest.raises(ShortFileError, match=f"{url}, byte 10"):
        stream.read()


def test_a_missing_file_is_not_retried(store):
    file = File(f"{store.url}/absent", 1)
    with pytest.raises(FileNotFoundError, match=re.escape(file.url)), open_file(file) as stream:
        stream.read()


def test_writing_renaming_and_deleting(store):
    store.write("saved/new", b"new")
    store.write("saved/last", b"older")
    files, folder = filesystem(f"{store.url}/saved")
    files.move(f"{folder}/new", f"{folder}/last")
    files.copy_file(f"{folder}/last", f"{folder}/copy")
    assert files.open_input_stream(f"{folder}/copy").read() == b"new"
    files.delete_file(f"{folder}/copy")
    assert [(i.base_name, i.size) for i in files.get_file_info(FileSelector(folder))] == [
        ("last", 3)
    ]
    files.delete_dir_contents(folder)
    assert files.get_file_info(FileSelector(folder)) == []
    files.delete_dir(folder)
    assert files.get_file_info(FileSelector(folder, allow_not_found=True)) == []
