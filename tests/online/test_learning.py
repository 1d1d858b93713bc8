"""Which rows reach the weights."""

import os
from functools import partial

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from light.errors import InputError
from light.online import follower as followers
from light.online import watcher
from light.train import train
from light.train.preemption import Preempted
from tests.weights import all_weights

pytestmark = pytest.mark.usefixtures("no_exports")


def weights(follower):
    return np.concatenate(
        [np.float64(each.ravel()) for each in all_weights(follower.step).values()]
    )


def flipped(site):
    return site.rows(y=lambda rows: ~rows["y"])


class Crash(BaseException):
    pass


def crash():
    raise Crash


def preempt(run):
    run.preemption.requested = True


def test_stops_and_crashes_change_nothing(site, tmp_path):
    for name in "abc":
        site.deliver(name)
    with site.follower(tmp_path / "unbroken") as unbroken:
        unbroken.poll()

    for stop, steps, seconds in ((Crash, 7, 0), (Crash, 31, 300), (Preempted, 45, 300)):
        with site.follower(train={"checkpoint_seconds": seconds}) as run:
            site.at_step(run, steps, crash if stop is Crash else partial(preempt, run))
            with pytest.raises(stop):
                run.poll()
    with site.follower() as run:
        run.poll()
        np.testing.assert_array_equal(weights(run), weights(unbroken))
    site.deliver("0-late")
    with site.follower() as run:
        run.poll()
    assert (site.metrics()["examples"], site.metrics()["files_learnt"]) == (8000, 4)


def test_a_new_run_learns_the_file_that_the_earlier_one_had_not_finished(site, tmp_path):
    for name in "abc":
        site.deliver(name)
    with site.follower() as run, pytest.raises(Preempted):
        site.at_step(run, 27, partial(preempt, run))
        run.poll()
    with site.follower(tmp_path / "next", init_from=site.output) as heir:
        heir.poll()
        assert heir.state.examples == 4000


def test_bad_files_never_reach_the_weights(site, tmp_path, messages):
    sound = [site.deliver(name) for name in ("b", "d", "z")]
    with site.follower(tmp_path / "clean") as clean:
        clean.poll()
    site.deliver("a-one-class", site.rows(y=lambda rows: rows["y"] | True))
    (site.log / "a-junk").write_bytes(np.random.default_rng(0).bytes(999))
    site.deliver("c-flipped", flipped(site))
    site.deliver("e-shuffled", site.rows(slope=0, item=lambda rows: rows["item"][::-1]))
    site.deliver("f-no-clicks", site.rows(y=lambda rows: rows["y"] & False))
    site.deliver("g-no-rows", site.rows(0))
    site.deliver("h-no-column", site.rows().drop_columns("x"))
    site.deliver("i-bad-label", site.rows(y=lambda rows: np.append(rows["y"][1:], 7)))
    (site.log / "j-cut").write_bytes(sound[0].read_bytes()[:-100])
    (site.log / "k-empty").touch()
    for _ in range(2):
        with site.follower() as run:
            site.settle(run)
            np.testing.assert_array_equal(weights(run), weights(clean))
    reasons = site.set_aside()
    assert len(reasons) == site.metrics()["files_set_aside"] == 10
    assert messages().count("Set aside") == 10
    assert "AUC" in reasons["c-flipped"] and 'no column "x"' in reasons["h-no-column"]

    with site.follower() as run:
        run.poll()
        site.deliver("c-flipped")
        site.deliver("k-empty")
        os.utime(sound[1])
        run.poll()
        assert run.progress.learnt == 5
        assert len(site.set_aside()) == site.metrics()["files_set_aside"] == 8


def test_a_lasting_change_is_learnt(site, messages):
    with site.follower(follow={"patience": 2}) as run:
        assert not run.poll() and not (site.output / "checkpoints").exists()
        for index, slope in enumerate([2] * 2 + [-2] * 10):
            site.deliver(f"p-{index}", site.rows(slope=slope), hour=index)
            run.poll()
            assert sorted(site.set_aside()) == {2: ["p-2"], 3: ["p-2", "p-3"]}.get(index, [])
        assert (run.progress.learnt, run.state.examples) == (12, 24_000)
        assert run.progress.usual[-1].auc > 0.8
    assert messages().count("taken as real") == 1


def test_a_long_backlog_goes_in_parts_and_an_unreachable_file_waits(site, monkeypatch):
    monkeypatch.setattr(followers, "FILES_A_POLL", 2)
    for name in "abcd":
        site.deliver(name, site.rows(300))

    def arrival(url, real=watcher.arrival):
        if url.endswith("/b"):
            raise PermissionError(url)
        return real(url)

    with site.follower() as run:
        with monkeypatch.context() as patch:
            patch.setattr(watcher, "arrival", arrival)
            assert [run.poll(), run.poll(), run.poll()] == [True, True, False]
            assert run.progress.learnt == 3
        run.poll()
        assert (run.progress.learnt, run.progress.set_aside) == (4, 0)


def test_a_job_that_suits_no_file_is_an_error(site):
    site.deliver("a")
    with site.follower(data={"label": "yy"}) as run, pytest.raises(InputError, match='mean "y"'):
        run.poll()


def test_it_goes_on_from_an_ordinary_run(site, tmp_path):
    site.deliver("a")
    job = site.job(train={"epochs": 2})
    train(job, site.output)
    site.deliver("b", flipped(site))
    site.deliver("c")
    with site.follower(tmp_path / "next", init_from=site.output) as heir:
        heir.poll()
        assert (heir.state.examples, heir.progress.set_aside) == (2000, 1)
    with site.follower() as run:
        run.poll()
        assert (run.state.examples, run.progress.set_aside) == (6000, 1)
        np.testing.assert_array_equal(weights(run), weights(heir))
    with site.follower(tmp_path / "third", init_from=site.output) as heir:
        heir.poll()
        assert (heir.state.examples, heir.progress.set_aside) == (0, 0)
    with pytest.raises(InputError, match="trained with --follow"):
        train(job, site.output)
    with pytest.raises(InputError, match=r"train\.seed"), site.follower(train={"seed": 1}):
        pass


def test_tensorboard_gets_the_steps_and_the_readers_times(site):
    site.deliver("a")
    with site.follower() as run:
        run.poll()
    tags = EventAccumulator(str(site.output / "tensorboard")).Reload().Tags()["tensors"]
    assert {"arriving/auc", "train/loss", "input/parse_us_per_example"} <= set(tags)


def test_what_the_first_file_shows_of_the_logs_notation_is_kept(site, tmp_path):
    def signed():
        return site.rows(701, y=lambda rows: 2 * rows["y"] - 1)

    for count in (1, 2):
        site.deliver(str(count), signed())
        with site.follower() as run:
            run.poll()
            assert run.state.examples == count * 701
    site.deliver("3", signed())
    with site.follower(tmp_path / "next", init_from=site.output) as heir:
        heir.poll()
        assert heir.state.examples == 701
