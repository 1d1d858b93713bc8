import socket
import subprocess
import sys

import pytest
from pyarrow.fs import FileType

from light.data.stores import File, filesystem, list_files
from light.data.stores.urls import locate
from light.errors import InputError

NAMES = [
    "_SUCCESS",
    "_temporary/0/part-0",
    "day=1/.part-0.crc",
    "day=1/part-0",
    "day=1/part-1.gz",
    "day=2/hour=10%3A00 #1/part-0",
    "day=3/part-0",
    "odd/[a]/x",
    "odd/a/x",
    "odd/b?",
    "odd/bc",
]


@pytest.fixture
def tree(store):
    files, path = filesystem(f"{store.url}/tree")
    if files.get_file_info(path).type == FileType.NotFound:
        for name in NAMES:
            store.write(f"tree/{name}", name.encode())
    return f"{store.url}/tree"


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("", NAMES[3:]),
        ("/", NAMES[3:]),
        ("/*", NAMES[3:]),
        ("/**", NAMES[3:]),
        ("/day=1/part-1.gz", ["day=1/part-1.gz"]),
        ("/day=1/*", ["day=1/part-0", "day=1/part-1.gz"]),
        ("/day=?/part-0", ["day=1/part-0", "day=3/part-0"]),
        ("/day=[23]", NAMES[5:7]),
        ("/day={3,2}", NAMES[5:7]),
        ("/**/part-0", ["day=1/part-0", *NAMES[5:7]]),
        ("/_temporary", ["_temporary/0/part-0"]),
        ("/odd/[a]/*", ["odd/[a]/x"]),
        ("/odd/b?", ["odd/b?"]),
    ],
)
def test_matches(tree, pattern, expected):
    assert list_files(tree + pattern) == [File(f"{tree}/{name}", len(name)) for name in expected]


@pytest.mark.parametrize("pattern", ["/absent", "/absent/*", "/day=1/*.csv", "/day=1/part-0/*"])
def test_no_match_is_an_error_even_beside_a_match(tree, pattern):
    with pytest.raises(InputError) as error:
        list_files([tree, tree + pattern])
    assert tree + pattern in str(error.value)


def test_lists_keep_their_order_and_lose_empty_markers(tmp_path, monkeypatch):
    for name, text in {"a": "1", "b": "22", "_SUCCESS": ""}.items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    found = list_files([tmp_path / "b", "_SUCCESS", "a", f"file://{tmp_path}/b"])
    assert found == [(f"{tmp_path}/b", 2), (f"{tmp_path}/a", 1), (f"{tmp_path}/b", 2)]


def test_links_are_followed_and_a_broken_one_is_named(tmp_path):
    (tmp_path / "a").write_text("1")
    (tmp_path / "b").symlink_to("a")
    assert [file.size for file in list_files(tmp_path)] == [1, 1]
    (tmp_path / "c").symlink_to("gone")
    with pytest.raises(InputError, match="/c is a broken link"):
        list_files(tmp_path)


@pytest.mark.parametrize("files", [[], "", [3], "ftp://127.0.0.1/a", "hdfs://127.0.0.1:port/a"])
def test_what_names_no_file_is_refused(files):
    with pytest.raises(InputError):
        list_files(files)


def test_a_secret_in_a_url_is_refused_and_not_repeated():
    with pytest.raises(InputError, match="environment") as error:
        locate("s3://key:hunter/2@bucket/logs")
    assert "hunter" not in str(error.value)


def test_stores_need_no_tensorflow():
    code = "import sys, light.data.stores; sys.exit('tensorflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_object_urls_keep_wildcards_apart_from_options(scheme):
    url = f"{scheme}://bucket/day=?/part-*?endpoint_override=127.0.0.1:9000&scheme=http"
    store, path = locate(url)
    assert (store.holds_objects, path, store.url(path)) == (True, "bucket/day=?/part-*", url)


def test_hdfs_with_no_host_is_the_default_cluster(hdfs_folder):
    hdfs_folder.write("default/part-0", b"abc")
    assert list_files("hdfs:///logs/default") == [("hdfs:///logs/default/part-0", 3)]


@pytest.mark.usefixtures("hdfs_folder")
def test_an_hdfs_namenode_that_is_silent_or_absent():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"hdfs://127.0.0.1:{silent.getsockname()[1]}/logs"
        with pytest.raises(InputError, match=f"{url}: the store sent nothing for 0.3 s"):
            list_files(url, timeout=0.3)
    with pytest.raises(InputError, match=f"Cannot list {url}: .*refused"):
        list_files(url)
