"""A stored run keeps the values that it ran with."""

import pytest

from light import job as jobs
from light.errors import InputError
from light.models import Architecture
from light.online.run import following
from light.train.optimizer import Rates
from tests.train.test_checkpoints import At, terminate
from tests.train.test_loop import assert_same_variables


@pytest.fixture
def change_defaults(monkeypatch):
    def change():
        for name, value in {"dense": 0.03, "table": 0.5, "damping": 1.0}.items():
            monkeypatch.setattr(Rates, name, value)
        for name, value in {"id_dropout": 0.4, "heads": 1, "slots": 3, "window": 8}.items():
            monkeypatch.setattr(Architecture, name, value)

    return change


def values(run):
    sizes, rates = run.step.model.architecture, run.step.optimizer.rates
    return rates, sizes.id_dropout, sizes.heads, sizes.slots, sizes.window


def leaving_out(job, *sections):
    return jobs.validate(job.model_dump(exclude=set(sections)), {"train": {"epochs": 2}})


def test_a_new_default_changes_only_new_runs(small_job, fit, change_defaults, tmp_path):
    job = small_job(rows=600)
    unbroken = fit(job, "unbroken")
    with pytest.raises(SystemExit):
        fit(job, reporter=At(3, terminate))
    change_defaults()
    assert_same_variables(fit(job), unbroken)
    assert values(fit(job, "heir", init_from=tmp_path / "out")) == values(unbroken)
    for output, earlier in ("followed", tmp_path / "out"), ("out", None):
        with following(job, tmp_path / output, init_from=earlier) as run:
            assert values(run) == values(unbroken)
    assert values(fit(job, "new")) == (Rates("adagrad", 0.03, 0.5, 1.0), 0.4, 1, 3, 8)


def test_keys_that_a_job_leaves_out_are_the_stored_runs(small_job, fit, tmp_path):
    job = small_job(rows=600, train={"optimizer": "adam", "seed": 5, "learning_rate": 0.01})
    first, bare = fit(job), leaving_out(job, "model", "train")
    assert fit(bare).job == first.job
    bare.train.learning_rate = 0.004
    heir = fit(bare, "heir", init_from=tmp_path / "out").job
    assert (heir.model, heir.train.seed, heir.train.learning_rate) == (first.job.model, 5, 0.004)
    with pytest.raises(InputError, match=r"train\.learning_rate was 0\.01 and is now 0\.004"):
        fit(bare)
    assert bare.model.dim == 16  # the caller's job is left alone


def test_a_new_run_stops_and_is_checked_by_its_own_job(small_job, fit, tmp_path):
    fit(small_job(rows=600, train={"expect": ["perfect"]}))
    heir = fit(small_job(rows=700, train={"epochs": None}), "heir", init_from=tmp_path / "out")
    assert (heir.job.train.epochs, heir.job.train.expect) == (None, None)
