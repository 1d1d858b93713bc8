import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
UNNEEDED = shutil.ignore_patterns(
    ".*", "*.so", "__pycache__", "*.egg-info", "build", "runs", "tests"
)


def packed(source, output):
    """The files that setuptools takes from a folder, which are all that a build needs."""
    output.mkdir()
    command = [sys.executable, "setup.py", "--quiet", "sdist", "--dist-dir", output]
    build = subprocess.run(command, cwd=source, capture_output=True, text=True)
    assert build.returncode == 0, build.stderr
    assert "did not match any files" not in build.stderr
    with tarfile.open(next(output.iterdir())) as archive:
        return set(archive.getnames())


def copy(names, folder):
    folder.mkdir(exist_ok=True)
    for name in names:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, folder, ignore=UNNEEDED, dirs_exist_ok=True)
        else:
            shutil.copy(ROOT / name, folder)


def test_the_image_gets_every_file_that_the_build_needs(tmp_path):
    image, whole = tmp_path / "source", tmp_path / "whole"
    for line in (ROOT / "pipelines/Dockerfile").read_text().splitlines():
        if line.startswith("COPY") and "--from" not in line:
            _, *names, target = line.split()
            copy(names, tmp_path / target.lstrip("/"))
    shutil.copytree(ROOT, whole, ignore=UNNEEDED)
    assert packed(image, tmp_path / "a") == packed(whole, tmp_path / "b")
