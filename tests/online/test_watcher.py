import os
import shutil

import pytest

from light.data import list_files
from light.data.stores import paths
from light.online import watcher
from light.online.watcher import Watcher


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("x")


def watch(folder, *patterns, marker=False, complain=pytest.fail):
    entries = [str(folder / pattern) for pattern in patterns or [""]]
    found = Watcher(entries, marker, lambda url: False, complain)
    found.names = lambda: [os.path.relpath(url, folder) for url in found.poll()]
    return found


@pytest.mark.parametrize(
    "pattern", ["", "a", "a/p-1", "*/p-*", "**/p-?", "a/**", "{a,b}/*", "*/c", "**/c/*", "[b]*"]
)
def test_patterns_mean_what_they_mean_to_the_reader(tmp_path, pattern):
    found = watch(tmp_path / "log", pattern)
    assert found.poll() == []
    touch(tmp_path / "log", "p-0", "a/p-1", "a/q", "a/c/p-2", "b/p-3", "a/.p-4", "_temporary/p-5")
    assert found.poll() == [file.url for file in list_files(tmp_path / "log" / pattern)]
    assert found.poll() == []


def test_a_file_counts_once_it_is_renamed_into_place(tmp_path):
    unfinished = [".p-10", "_p-9", "p-3.tmp", "p-1._COPYING_"]
    touch(tmp_path, *unfinished)
    found = watch(tmp_path)
    assert found.names() == []
    for name, final in zip(unfinished, ["p-10", "p-9", "p-3", "p-1"], strict=True):
        (tmp_path / name).rename(tmp_path / final)
    assert found.names() == ["p-1", "p-3", "p-9", "p-10"]


@pytest.mark.parametrize("pattern", ["", "*/p*", "b/p"])
def test_files_wait_for_the_marker_in_their_own_folder(tmp_path, pattern):
    touch(tmp_path, "_SUCCESS", "b/p")
    found = watch(tmp_path, pattern, marker=True)
    assert found.names() == []
    touch(tmp_path, "b/_SUCCESS")
    assert found.names() == ["b/p"]


def test_a_folder_may_vanish_and_come_back(tmp_path):
    touch(tmp_path, "a/b/1")
    found = watch(tmp_path)
    assert found.names() == ["a/b/1"]
    shutil.rmtree(tmp_path / "a")
    assert found.names() == []
    touch(tmp_path, "a/b/2")
    assert found.names() == ["a/b/2"]


def test_a_failed_listing_loses_nothing(tmp_path, monkeypatch):
    touch(tmp_path, "a/1", "b/2")
    errors, children = [], paths.children

    def fail_once(path, timeout):
        if path.endswith("/a") and not errors:
            raise OSError("down")
        return children(path, timeout)

    monkeypatch.setattr(paths, "children", fail_once)
    found = watch(tmp_path, complain=errors.append)
    assert (found.names(), found.names(), len(errors)) == (["b/2"], ["a/1"], 1)


def test_a_poll_asks_little_however_much_has_arrived(tmp_path, monkeypatch):
    monkeypatch.setattr(watcher, "SETTLE_SECONDS", 0)
    monkeypatch.setattr(watcher, "LOOKS", 10)
    touch(tmp_path, *(f"{day:02}/{hour:02}/p" for day in range(20) for hour in range(24)))
    for folder in [tmp_path, *tmp_path.rglob("*")]:
        os.utime(folder, (0, 0))
    found, asked, info = watch(tmp_path), [], paths.info
    assert len(found.poll()) == 480
    monkeypatch.setattr(paths, "info", lambda *call: asked.append(call) or info(*call))
    with monkeypatch.context() as idle:
        idle.setattr(paths, "children", None)
        assert found.poll() == [] and len(asked) <= 21 + 10 + 10 * watcher.LOCAL_TURNS
    touch(tmp_path, "19/24/p", "20/00/p")
    assert found.names() == ["19/24/p", "20/00/p"]
    touch(tmp_path, "07/07/late")
    assert [name for _ in range(52) for name in found.names()] == ["07/07/late"]


def test_a_file_that_changes_is_found_again_however_old(tmp_path, monkeypatch):
    monkeypatch.setattr(watcher, "LOOKS", 2)
    touch(tmp_path, *(f"p-{index}" for index in range(59)))
    os.utime(tmp_path / "p-57", (0, 0))
    found = watch(tmp_path)
    assert len(found.poll()) == 59
    (tmp_path / "p-57").write_text("more")
    assert [name for _ in range(4) for name in found.names()] == ["p-57"]
    (tmp_path / "p-57").write_text("yet more")
    assert found.names() == ["p-57"]


def test_a_rewritten_file_waits_for_its_marker_again(tmp_path):
    touch(tmp_path, "_SUCCESS", "p")
    found = watch(tmp_path, marker=True)
    assert found.names() == ["p"]
    (tmp_path / "_SUCCESS").unlink()
    (tmp_path / "p").write_text("other")
    assert found.names() == []
    touch(tmp_path, "_SUCCESS")
    assert found.names() == ["p"]
