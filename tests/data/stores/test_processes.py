"""The reader in a forked child, and when a store's client panics."""

import subprocess
import sys

import pytest

import light.data
from light.data.stores import hdfs, remote, urls
from light.errors import InputError
from tests.data.logs import write_rows

FORKS = """
import os, signal, sys
from light.data import sample

def check():
    assert sample(sys.argv[1])["i"].to_pylist() == list(range(1001))

for generation in range(2):
    check()
    if child := os.fork():
        assert (status := os.waitpid(child, 0)[1]) == 0, (generation, status)
        break
    signal.alarm(40)
check()
"""


class Panic(BaseException):
    """As pyo3 raises it."""


@pytest.fixture
def records(tmp_path):
    write_rows(tmp_path / "log", [{"i": i} for i in range(1001)], "gzip")
    return tmp_path / "log"


def test_a_forked_child_reads_and_so_does_its_parent(store, records):
    file = store.write("forks/log", records.read_bytes())
    done = subprocess.run([sys.executable, "-c", FORKS, file.url], capture_output=True, timeout=120)
    if file.url.startswith("hdfs:") and hdfs._has_libhdfs():
        assert b"libhdfs cannot be used in a forked child" in done.stderr
    else:
        assert done.returncode == 0, done.stderr


def test_a_panic_is_an_error_that_names_the_file(s3_folder, records, monkeypatch):
    def panic(*_):
        raise Panic("index out of bounds")

    file = s3_folder.write("panics/log", records.read_bytes())
    monkeypatch.setattr(remote, "filesystem", panic)
    with pytest.raises(Exception, match=r"panics/log.*index out of bounds"):
        list(light.data.records([file], 100, timeout=0.3))
    monkeypatch.setattr(urls, "_connect", panic)
    with pytest.raises(InputError, match="index out of bounds"):
        light.data.list_files(file.url)


def test_so_is_one_in_a_fetch_thread(records, monkeypatch):
    def panic(*_):
        raise Panic("index out of bounds")

    monkeypatch.setattr("os.preadv", panic)
    with pytest.raises(Exception, match=r"/log.*index out of bounds"):
        list(light.data.records(records, 100))
