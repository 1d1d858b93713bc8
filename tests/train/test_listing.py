"""A run keeps to the files that it began with."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from light.errors import InputError
from light.logs import listing
from light.train import train
from tests.train.test_checkpoints import At, terminate
from tests.train.test_loop import assert_same_variables


@pytest.fixture
def job(small_job, tmp_path):
    folders = {name: str(tmp_path / name) for name in ("log", "valid", "eval")}
    for seed, folder in enumerate(folders):
        (tmp_path / folder).mkdir()
        for part, rows in enumerate([301, 212]):
            small_job.write(f"{folder}/{part}", rows, seed=10 * seed + part)
    return small_job(data={"train": folders.pop("log"), **folders})


def stop(fit, job, step=3):
    with pytest.raises(SystemExit):
        fit(job, reporter=At(step, terminate))


def test_files_that_land_during_a_run_are_in_no_epoch_or_evaluation(job, fit, small_job):
    unbroken = fit(job, "unbroken")
    land = lambda: [small_job.write(f"{name}/00", 99) for name in ("log", "valid", "eval")]  # noqa: E731
    assert fit(job, reporter=At(2, land)).state.epochs == unbroken.state.epochs


def test_new_touched_and_copied_files_do_not_block_resuming(job, fit, tmp_path, messages):
    unbroken = fit(job, "unbroken")
    stop(fit, job)
    (tmp_path / "log/00").write_bytes(b"PAR1, and not yet whole")
    shutil.copy(tmp_path / "valid/0", tmp_path / "valid/2")
    os.utime(tmp_path / "log/0", (1, 1))
    os.replace(shutil.copy(tmp_path / "log/1", tmp_path / "away"), tmp_path / "log/1")
    assert_same_variables(fit(job), unbroken)
    assert f"began earlier: {tmp_path}/log/00 and 1 more." in messages()


def test_a_new_file_has_no_part_in_the_export(job, fit, tmp_path):
    stop(fit, job)
    (tmp_path / "log/-first").write_bytes(b"PAR1, and not yet whole")
    assert train(job, tmp_path / "out")["examples"] == 2 * (301 + 212)


def flip(path, at):
    content = bytearray(path.read_bytes())
    content[at] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    "name, change, word",
    [
        ("log/1", lambda path: flip(path, 2500), "rewritten"),
        ("valid/0", lambda path: flip(path, 2500), "rewritten"),
        ("log/0", Path.unlink, "removed"),
    ],
)
def test_a_changed_file_is_refused_by_name(job, fit, tmp_path, name, change, word):
    stop(fit, job)
    change(tmp_path / name)
    with pytest.raises(InputError, match=f": {tmp_path / name} was {word}\\."):
        fit(job)


def test_of_a_large_log_both_ends_of_each_file_and_blocks_between_are_checked(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(listing, "CHECKED_BYTES", 1 << 20)
    path = tmp_path / "large"
    path.write_bytes(np.random.default_rng(0).bytes(5_000_001))
    files = [listing.File(str(path), 5_000_001)]
    known = listing.Listing.of(files, [])
    for at in 0, 1_000_000, -1:
        flip(path, at)
        assert list(known.changes(files)) == [f"{path} was rewritten"]
        flip(path, at)
    assert not list(known.changes(files))
