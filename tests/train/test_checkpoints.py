import os
import resource
import signal
from pathlib import Path

import numpy as np
import pytest

from light.data.stores import paths
from light.errors import InputError
from light.logs import scoring
from light.logs.shards import Pass
from light.train import checkpoints
from light.train.preemption import Preempted
from light.train.report import Reporter
from light.train.trainer import Trainer
from tests.weights import all_weights


class At(Reporter):
    def __init__(self, step, action):
        self.at_step, self.action = step, action

    def step(self, state, result):
        if state.steps == self.at_step:
            self.action()


class Killed(BaseException):
    pass


def terminate():
    os.kill(os.getpid(), signal.SIGTERM)


def weights(loop):
    return all_weights(loop.step)


def test_sigterm_saves_first_in_training_and_in_evaluation(small_job, fit, monkeypatch, messages):
    job = small_job(rows=600, data={"eval": small_job.write("eval", 5000, seed=1)})
    with pytest.raises(Preempted) as ended:
        fit(job, reporter=At(3, terminate))
    assert ended.value.code == 143
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL

    with monkeypatch.context() as patch, pytest.raises(Preempted):
        score = scoring.score

        def stopped_in_a_batch(job, scorer, batches):
            return score(job, lambda *batch: terminate() or scorer(*batch), batches)

        patch.setattr(scoring, "score", stopped_in_a_batch)
        fit(job)
    resumed, unbroken = fit(job), fit(job, "unbroken")
    assert "Resuming from step 4.\nStopped, and saved step 10." in messages()
    assert resumed.state.epochs == unbroken.state.epochs
    np.testing.assert_equal(weights(resumed), weights(unbroken))


def test_a_full_disk_leaves_the_earlier_checkpoints_whole(small_job, fit, tmp_path):
    job, limit = small_job(rows=600), resource.getrlimit(resource.RLIMIT_FSIZE)
    fill = At(15, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2_000, limit[1])))
    try:
        with pytest.raises(OSError, match="Could not write a checkpoint(.|\n)*earlier ones"):
            fit(job, reporter=fill)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    assert os.listdir(tmp_path / "out/checkpoints") == ["1"]
    assert fit(job).state.examples == 1200


def test_a_kill_at_any_moment_of_a_save_leaves_only_whole_checkpoints(small_job, fit, monkeypatch):
    loop = fit(small_job(rows=100, train={"epochs": 3}))
    store, saved = loop.trainer.checkpoints, loop.step
    loop.state.current_pass = Pass.unstarted(1)

    def save_with_calls_left(left):
        """After that many, nothing more reaches the disk: there is no cleaning up."""

        def dying(call):
            def counted(*arguments, **options):
                nonlocal left
                if (left := left - 1) < 0:
                    raise Killed
                return call(*arguments, **options)

            return counted

        with monkeypatch.context() as patch:
            for name in ("fsync", "replace", "unlink", "rmdir", "mkdir"):
                patch.setattr(os, name, dying(getattr(os, name)))
            store.begin_save(loop.state, saved)
            store.wait()

    for calls in range(100):
        try:
            save_with_calls_left(calls)
            break
        except Killed:
            assert len(store.paths()) >= 2
            for path in store.paths():
                checkpoints.read_state(path)
                checkpoints.restore(path, saved)
    assert 10 < calls < 99
    assert sorted(map(str, store.folder.iterdir())) == sorted(store.paths())


def test_damaged_checkpoints_are_set_aside(small_job, fit, tmp_path, messages):
    job, folder = small_job(rows=100), tmp_path / "out/checkpoints"
    fit(job)
    (folder / "2/variables.index").write_bytes(b"")
    assert fit(job).state.examples == 200
    assert "checkpoints/2 is damaged" in messages()
    assert sorted(os.listdir(folder)) == ["1", "2", "2.damaged"]
    for path in map(Path, paths.numbered(folder)):
        (path / "state.json").write_text("{")
    with pytest.raises(InputError, match="There is no earlier one"):
        fit(job)


def test_only_the_used_rows_of_a_large_table_are_stored(small_job, fit, tmp_path, messages):
    item = {"group": "ad", "kind": "id", "buckets": 1_000_003}
    job = small_job(rows=600, features={"item": item}, train={"optimizer": "adam"})
    unbroken = fit(job, "unbroken")
    with pytest.raises(Preempted):
        fit(job, reporter=At(13, terminate))
    newest = tmp_path / "out/checkpoints/2"
    assert sum(path.stat().st_size for path in newest.iterdir()) < 100_000
    data = newest / "table-hashed"
    data.write_bytes(data.read_bytes()[:-4] + b"\xff" * 4)
    np.testing.assert_equal(weights(fit(job)), weights(unbroken))
    assert "checkpoints/2 is damaged" in messages()
    other = Trainer(
        small_job(features={"item": item | {"buckets": 9}}, train={"optimizer": "adam"})
    )
    with pytest.raises(InputError, match="another model"):
        checkpoints.restore(unbroken.trainer.checkpoints.paths()[0], other.step)


@pytest.mark.parametrize("lost", [1, 16, 100])
def test_a_keyed_table_that_was_cut_is_noticed(small_job, fit, tmp_path, messages, lost):
    """Its last record has 16 bytes."""
    expected, table = weights(fit(small_job(rows=100))), tmp_path / "out/checkpoints/2/table-keyed"
    table.write_bytes(table.read_bytes()[:-lost])
    np.testing.assert_equal(weights(fit(small_job(rows=100))), expected)
    assert "checkpoints/2 is damaged" in messages()
