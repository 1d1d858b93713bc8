"""The functions that do the same to a path on a disk and in a remote store."""

import os

import pytest

from light.data.stores import atomic, paths
from light.errors import InputError


@pytest.mark.parametrize(
    ("folder", "child"),
    [
        ("/runs", "/runs/a/1"),
        ("hdfs://node:8020/runs/", "hdfs://node:8020/runs/a/1"),
        ("s3://bucket/runs?region=eu", "s3://bucket/runs/a/1?region=eu"),
    ],
)
def test_names_are_joined_and_split_without_a_connection(folder, child):
    assert paths.join(folder, "a", "1") == child
    assert (paths.name(child), paths.parent(child)) == ("1", paths.join(folder, "a"))


def test_a_run_cannot_be_in_an_object_store():
    with pytest.raises(InputError, match="on a disk or on HDFS"):
        paths.run_folder("s3://bucket/run")


@pytest.mark.parametrize("where", ["local_folder", "hdfs_folder"])
def test_a_staged_folder_appears_whole_or_not_at_all(request, where):
    folder = paths.join(request.getfixturevalue(where).url, "staged")
    environment = dict(os.environ)
    for text in "first", "second":
        with atomic.staged(paths.next_numbered(folder)) as path:
            path.mkdir()
            (path / "file").write_text(text)
    with pytest.raises(KeyError), atomic.staged(paths.next_numbered(folder)) as path:
        path.mkdir()
        raise KeyError
    assert sorted(paths.children(folder)) == ["1", "2"]

    first, second = paths.numbered(folder)
    with paths.on_disk(second) as local:
        assert (local / "file").read_text() == "second"
    atomic.discard(first)
    assert list(paths.children(folder)) == ["2"]
    with pytest.raises(FileNotFoundError):
        paths.read_bytes(paths.join(first, "file"))
    assert os.environ == environment
