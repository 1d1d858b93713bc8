import subprocess
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.workers import runs


@pytest.fixture(scope="package", autouse=True)
def horovod(unavailable):
    if find_spec("horovod") is None:
        unavailable("Horovod is not built: run python -m light.horovod")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
        yield


@pytest.fixture(scope="package")
def unbroken(tmp_path_factory):
    """A finished run of two workers, long enough to be interrupted several times."""
    folder = tmp_path_factory.mktemp("unbroken")
    job = runs.write_job(folder, "coarse", batch_size=12, epochs=3, checkpoint_seconds=0.1)
    command = runs.train_command(job, folder / "out", "--workers", 2)
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return SimpleNamespace(
        job=job,
        output=folder / "out",
        printed=done.stdout,
        weights=runs.exported_weights(folder / "out"),
    )


@pytest.fixture
def spawn(tmp_path):
    """Starts a command, and ends it with the test. `.printed()` is its output so far."""
    processes = []

    def spawn(command, **options):
        log = tmp_path / f"{len(processes)}.log"
        with open(log, "w") as output:
            process = subprocess.Popen(command, stdout=output, stderr=output, **options)
        process.printed = log.read_text
        processes.append(process)
        return process

    yield spawn
    for process in processes:
        process.kill()
        process.wait()
