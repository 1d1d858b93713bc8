import os

import pytest

from light.errors import InputError
from light.horovod import wheel


def test_the_users_settings_win():
    own = {"HOROVOD_WITH_MPI": "1", "HOROVOD_GPU_OPERATIONS": "NCCL", "HOROVOD_NCCL_HOME": "/nccl"}
    assert wheel.settings({"PATH": "/nowhere"})["HOROVOD_WITHOUT_MPI"] == "1"
    settings = wheel.settings({"PATH": "/nowhere", **own})
    assert "HOROVOD_WITHOUT_MPI" not in settings
    assert own.items() <= settings.items()


def test_only_what_changes_the_wheel_changes_its_folder():
    plain = wheel.cache_folder({})
    assert wheel.cache_folder({"HOROVOD_CYCLE_TIME": "5"}) == plain
    assert wheel.cache_folder({"HOROVOD_GPU_OPERATIONS": "NCCL"}) != plain


def test_a_cached_wheel_is_installed_without_a_build(tmp_path, monkeypatch):
    commands = []
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("HOROVOD_BUILD_ARCH_FLAGS", "-mavx2")
    monkeypatch.setattr(wheel, "_run", lambda command, *_: commands.append(command))
    folder = wheel.cache_folder(os.environ)
    folder.mkdir(parents=True)
    (folder / "horovod.whl").touch()
    wheel.install()
    assert not [command for command in commands if "--wheel-dir" in command]
    assert commands[-1][-1] == str(folder / "horovod.whl")


def test_a_failure_shows_the_end_of_the_log(tmp_path):
    with pytest.raises(InputError, match="build.log:\n.*No module named no_such_tool"):
        wheel._run(["no_such_tool"], tmp_path / "build.log")
