import os
import subprocess
import sys
import venv
import zipfile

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


def test_a_build_for_nccl_is_refused_before_anything_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("HOROVOD_GPU_OPERATIONS", "NCCL")
    monkeypatch.setattr(sys, "executable", "/nowhere")
    with pytest.raises(InputError, match="HOROVOD_GPU_OPERATIONS.*cannot load"):
        wheel.install()
    assert not list(tmp_path.iterdir())


def write_wheel(folder, code):
    """A wheel in which importing horovod.tensorflow runs `code`."""
    path, info = folder / "horovod-0.28.1-py3-none-any.whl", "horovod-0.28.1.dist-info"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("horovod/__init__.py", "")
        archive.writestr("horovod/tensorflow.py", code)
        archive.writestr(
            f"{info}/METADATA", "Metadata-Version: 2.1\nName: horovod\nVersion: 0.28.1"
        )
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        archive.writestr(f"{info}/RECORD", "")
    return path


def test_a_wheel_that_does_not_load_replaces_nothing(tmp_path, monkeypatch):
    """With the real pip, in an environment of the test's own."""
    venv.create(tmp_path / "env", with_pip=True)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "env/bin/python"))
    monkeypatch.setattr(wheel, "BUILD_REQUIREMENTS", ["pip"])
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("HOROVOD_BUILD_ARCH_FLAGS", "-mavx2")

    def installed():
        return subprocess.check_output([sys.executable, "-c", "import horovod.tensorflow"])

    sound = write_wheel(tmp_path, "print('sound')")
    monkeypatch.setattr(wheel, "REQUIREMENT", str(sound))
    wheel.install()
    cached, content = wheel.cache_folder(os.environ) / sound.name, sound.read_bytes()

    write_wheel(tmp_path, "raise OSError('undefined symbol')")
    with pytest.raises(InputError, match="(?s)not installed.*undefined symbol"):
        wheel.install(rebuild=True)
    assert (installed(), cached.read_bytes()) == (b"sound\n", content)

    write_wheel(cached.parent, "import os; os.kill(os.getpid(), 9)")
    with pytest.raises(InputError, match="(?s)not installed.*status: -9"):
        wheel.install()
    assert installed() == b"sound\n"
