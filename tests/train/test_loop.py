import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
from sklearn.metrics import roc_auc_score

import light
from light.data.specs import KEYS
from light.errors import InputError
from light.logs import batching, scoring
from light.train.report import Reporter
from tests.weights import assert_same, keyed_rows


class Crash(Reporter):
    def __init__(self, at_step):
        self.at_step = at_step

    def step(self, state, result):
        if state.steps == self.at_step:
            raise KeyboardInterrupt


def assert_same_variables(loop, other):
    assert_same(loop.step, other.step)


def test_given_epochs_train_on_every_row(small_job, fit):
    loop = fit(small_job())
    assert loop.state.examples == 4000
    assert loop.step.optimizer.steps.numpy() == loop.state.steps
    name, metrics = loop.final_metrics()
    assert (name, metrics.rows) == ("train", 2000)


def test_held_back_requests_tell_when_to_stop(small_job, fit):
    loop = fit(small_job(train={"epochs": None}))
    name, metrics = loop.final_metrics()
    assert name == "held-back"
    assert 0 < metrics.rows < 300
    assert {epoch.rows for epoch in loop.state.epochs} == {2000 - metrics.rows}
    assert loop.state.best_epoch == len(loop.state.epochs) - 1


def rows_learnt(loop):
    """Of a job with a `user` for each row: the keys that have had a gradient."""
    rows = keyed_rows(loop.step, "user")
    return rows["key"][rows["floats"].any(axis=1)]


def numbered_job(small_job, first, rows, name):
    files = small_job.write(name, rows, lambda _: {"user": first + np.arange(rows)}, seed=first)
    row = {"group": "ad", "kind": "id"}
    sections = {"features": {"user": row}, "model": {"id_dropout": 0}}
    return small_job(data={"train": files}, train={"epochs": None}, **sections)


def test_held_back_rows_are_learnt_after_they_were_measured(small_job, fit, tmp_path):
    first = fit(numbered_job(small_job, 0, 1001, "first"), "monday")
    second = fit(numbered_job(small_job, 1001, 703, "tuesday"), init_from=tmp_path / "monday")
    for loop, known in (first, 1001), (second, 1704):
        np.testing.assert_array_equal(
            rows_learnt(loop), np.unique(light.ops.hash_bucket(np.arange(known), KEYS))
        )
        name, metrics = loop.final_metrics()
        assert (name, metrics.rows) == ("held-back", loop.state.held_back_rows)
        after = loop.evaluator.metrics(loop.sample, like_training=True)
        assert after.log_loss < metrics.log_loss


def test_eval_metrics_are_of_the_weights_that_learnt_the_held_back_rows(small_job, fit):
    files = small_job.write("eval", 500, seed=1)
    loop = fit(small_job(data={"eval": files}, train={"epochs": None}))
    assert loop.final_metrics() == ("eval", loop.evaluator.measure([files], like_training=False))


def test_learning_the_held_back_rows_can_be_resumed(small_job, fit):
    job = small_job(train={"epochs": None, "checkpoint_seconds": 0, "batch_size": 70})
    unbroken = fit(job, "unbroken")
    for steps_left in 2, 1, 0:
        with pytest.raises(KeyboardInterrupt):
            fit(job, reporter=Crash(unbroken.state.steps - steps_left))
    for _ in range(2):  # the second time there is nothing left to do
        resumed = fit(job)
        assert resumed.state.examples == unbroken.state.examples
        assert_same_variables(resumed, unbroken)


def test_files_that_the_earlier_run_learnt_are_not_measured_as_unseen(small_job, fit, tmp_path):
    old, new = small_job.write("old", 1500, seed=1), small_job.write("new", 900, seed=2)
    copy = shutil.copy(old, tmp_path / "copy")

    def day(output, files, earlier=None):
        job = small_job(data={"train": files}, train={"epochs": None})
        return fit(job, output, init_from=earlier and tmp_path / earlier)

    day("first", old)
    both = day("both", [str(copy), new], "first")
    of_new = both.evaluator.measure([new], True, both.state.setup.held_back)
    assert both.final_metrics()[1].rows == of_new.rows < both.state.held_back_rows
    again = day("again", old, "first")
    assert (again.final_metrics()[0], again.state.examples) == ("train", 1500)


def test_held_back_rows_are_read_once_for_all_epochs(small_job, fit, monkeypatch):
    job = small_job(train={"epochs": None})
    read, subsets = batching.read, []
    monkeypatch.setattr(batching, "read", lambda *a, **k: subsets.append(k) or read(*a, **k))
    kept = fit(job)
    assert len(kept.state.epochs) > 1
    assert (
        sum(options.get("shard") == (0, 1) and "start" not in options for options in subsets) == 1
    )
    monkeypatch.setattr(scoring, "KEPT_BYTES", 100)
    assert fit(job, "read again").state.epochs == kept.state.epochs


@pytest.mark.parametrize("group", ["user", "ad"])
def test_user_auc_tells_apart_users_who_share_a_bucket(small_job, fit, group):
    files = small_job.write("eval", 3001, seed=1)
    user = {"group": group, "kind": "id", "buckets": 3}
    loop = fit(small_job(data={"eval": files, "user": "user"}, features={"user": user}))
    rows = loop.evaluator.score(loop.evaluator.batches([files], like_training=False))
    users = [np.arange(3001) // 2 % 50 == user for user in range(50)]
    aucs = [roc_auc_score(rows.labels[own], rows.scores[own]) for own in users]
    expected = np.average(aucs, weights=[own.sum() for own in users])
    assert loop.final_metrics()[1].user_auc == pytest.approx(expected)


def test_valid_picks_the_epoch_and_eval_picks_nothing(small_job, fit):
    flipped = small_job.write("flipped", 500, lambda log: {"y": ~log["y"]}, seed=1)
    slowly = {"epochs": 3, "learning_rate": 0.0003}
    picked = fit(small_job(data={"valid": flipped}, train=slowly), "picked")
    assert (len(picked.state.epochs), picked.state.best_epoch) == (3, 1)
    assert_same_variables(picked, fit(small_job(train=slowly | {"epochs": 1}), "first"))
    assert fit(small_job(data={"eval": flipped}, train=slowly), "reported").state.best_epoch == 3


def test_a_resumed_run_ends_as_an_unbroken_one(small_job, fit, tmp_path, messages):
    job = small_job(rows=600, train={"checkpoint_seconds": 0})
    for step in (4, 15):
        with pytest.raises(KeyboardInterrupt):
            fit(job, reporter=Crash(step))
    newest = max((tmp_path / "out/checkpoints").iterdir(), key=lambda path: int(path.name))
    [data] = newest.glob("variables.data*")
    data.write_bytes(b"\xff" * 64 + data.read_bytes()[64:])
    resumed, unbroken = fit(job), fit(small_job(rows=600), "unbroken")
    assert "is damaged" in messages()
    assert resumed.state.examples == 1200
    assert_same_variables(resumed, unbroken)
    assert len(resumed.trainer.checkpoints.paths()) <= 4


def test_a_run_can_be_extended_but_not_changed(small_job, fit, tmp_path):
    fit(small_job(train={"epochs": 1}))
    assert fit(small_job()).state.examples == 4000
    for changes, reason in [
        ({"model": {"dim": 8}}, "model.dim was 4 and is now 8"),
        ({"train": {"epochs": 1}}, "the run is past that"),
        ({"train": {"epochs": None}}, "train.epochs was 2 and is now not set"),
        ({"rows": 1000}, "train was rewritten"),
    ]:
        with pytest.raises(InputError, match=reason):
            fit(small_job(**changes))
    path = tmp_path / "out/checkpoints/2/state.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 3}))
    with pytest.raises(InputError, match="newer Light"):
        fit(small_job())


def test_a_feature_may_become_optional_but_not_move(small_job, fit):
    job = small_job(rows=100)
    fit(job)
    job.features["x"].optional = True
    assert fit(job).state.job.features["x"].optional
    job.features = dict(reversed(job.features.items()))
    with pytest.raises(InputError, match="another order"):
        fit(job)


def test_init_from_takes_weights_optimizer_and_scaling(small_job, fit, tmp_path):
    yesterday = fit(small_job(), "yesterday")
    job = small_job(100, lambda log: {"x": log["x"] * 1.5}, train={"epochs": 1})
    today = fit(job, "today", init_from=tmp_path / "yesterday")
    assert today.step.optimizer.steps.numpy() == yesterday.state.steps + today.state.steps
    scalers = [loop.step.model.encoder.scalers["ad"] for loop in (yesterday, today)]
    np.testing.assert_array_equal(*(np.concatenate(s.get_weights(), None) for s in scalers))
    assert today.state.epochs[0].loss < 0.55
    with pytest.raises(InputError, match=r"another model: model\.dim"):
        fit(small_job(model={"dim": 8}), "other", init_from=tmp_path / "yesterday")


def test_rows_count_by_their_weight(small_job, fit):
    def mostly_wrong(log):
        right = np.arange(2000) % 4 == 0
        return {"y": log["y"] == right, "w": right * 2.0}

    data = {"weight": "w", "eval": small_job.write("eval", 500, seed=1)}
    assert fit(small_job(columns=mostly_wrong, data=data)).final_metrics()[1].auc > 0.8


def test_scores_are_corrected_for_dropped_non_clicks(small_job, fit):
    def rare_clicks(log):  # a tenth of the odds: what real traffic has if the log kept a tenth
        return {"y": np.random.default_rng(2).random(8000) < 1 / (1 + 10 * np.exp(-2 * log["x"]))}

    data = {"negative_rate": 0.1, "eval": small_job.write("eval", 8000, rare_clicks, seed=1)}
    metrics = fit(small_job(8000, data=data)).final_metrics()[1]
    assert metrics.calibration == pytest.approx(1, abs=0.15)


def test_eval_rows_of_one_class_have_no_auc(small_job, fit):
    data = {"eval": small_job.write("eval", 50, lambda log: {"y": np.zeros(50, int)})}
    metrics = fit(small_job(data=data)).final_metrics()[1]
    assert metrics.auc is None
    assert metrics.log_loss > 0


@pytest.mark.parametrize("rows", [8, 2000])
def test_a_log_of_very_few_requests_trains(small_job, fit, rows):
    few = lambda log: {"request": np.arange(rows) // 1000, "user": np.zeros(rows, int)}  # noqa: E731
    assert fit(small_job(rows, few, train={"epochs": None})).state.epochs[0].rows == rows


def test_scattered_requests_train_and_are_noted(small_job, fit, messages):
    scatter = lambda log: {"request": np.arange(2000) % 1000, "user": np.arange(2000) % 50}  # noqa: E731
    assert fit(small_job(columns=scatter)).final_metrics()[1].auc > 0.8
    assert "scattered" in messages()


def test_rows_that_disagree_on_the_user_are_an_error(small_job, fit):
    with pytest.raises(tf.errors.InvalidArgumentError, match='"user"'):
        fit(small_job(columns=lambda log: {"user": log["item"]}))


def test_a_nan_loss_names_the_step_and_the_cause(small_job, fit, tmp_path):
    with pytest.raises(InputError, match=r"NaN at step \d(.|\n)*learning rate"):
        fit(small_job(train={"learning_rate": 1e30, "checkpoint_seconds": 0}))
    negative = lambda log: {"w": np.where(np.arange(2000) == 1234, -1, 1)}  # noqa: E731
    with pytest.raises(InputError, match=r'train, row 1235: the weight "w" is -1'):
        fit(small_job(columns=negative, data={"weight": "w"}), "weighted")
