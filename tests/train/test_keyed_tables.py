"""Keyed tables through the trainer, the export and the commands."""

import json
import shutil
import subprocess
import sys
import threading

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import light
from light import job as jobs
from light.data.specs import KEYS
from light.errors import InputError
from light.export.describing import describe_job
from light.export.saving import save
from light.logs.batching import Rows
from light.logs.columns import Columns
from light.train import memory, weights
from light.train.trainer import Trainer
from tests.train.test_checkpoints import At
from tests.weights import assert_same, keyed_rows

MISSING = np.iinfo(np.int64).min


def keys_of(ids):
    return np.unique(light.ops.hash_bucket(np.asarray(ids, np.int64), KEYS))


def with_users(small_job, users, epochs=2, **keys):
    features = {"user": {"group": "ad", "kind": "id", **keys}}
    return small_job(
        len(users), lambda _: {"user": users}, features=features, train={"epochs": epochs}
    )


@pytest.mark.parametrize("min_count", [1, 2, 3])
def test_an_id_has_a_row_once_an_epoch_has_met_it_often_enough(small_job, fit, min_count):
    times = np.arange(601) % 4 + 1
    users = np.random.default_rng(0).permutation(np.arange(601).repeat(times))
    loop = fit(with_users(small_job, users, epochs=3, min_count=min_count))
    expected = keys_of(np.flatnonzero(times >= min_count))
    np.testing.assert_array_equal(keyed_rows(loop.step, "user")["key"], expected)
    loop.evaluator.measure(
        [small_job.write("new", 999, lambda _: {"user": -np.arange(999)})], False
    )
    np.testing.assert_array_equal(keyed_rows(loop.step, "user")["key"], expected)


def test_max_rows_keeps_the_common_ids_also_when_it_is_set_later(small_job, fit, tmp_path):
    users = np.where(np.arange(3001) % 2, np.arange(3001), -(np.arange(3001) % 40))
    limited = fit(with_users(small_job, users, max_rows=50), "limited")
    fit(with_users(small_job, users))
    job = with_users(small_job, users, epochs=3, max_rows=50)
    for loop in limited, fit(job, "next", init_from=tmp_path / "out"), fit(job):
        kept = keyed_rows(loop.step, "user")["key"]
        assert len(kept) <= 50 and set(kept) >= set(keys_of(range(0, -40, -2)))


def test_steps_go_on_while_a_checkpoint_is_written_and_it_is_still_exact(
    small_job, fit, monkeypatch
):
    job = small_job(rows=1001, features={"item": {"group": "ad", "kind": "id", "min_count": 9}})
    write, far_ahead = weights._write_variables, threading.Event()

    def late(*arguments):
        assert far_ahead.wait(60)
        write(*arguments)

    def crash():
        far_ahead.set()
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(weights, "_write_variables", late)
        fit(job, reporter=At(30, crash))  # the first epoch ends after 16 steps
    assert_same(fit(job).step, fit(job, "unbroken").step)


def test_a_run_that_outgrows_its_memory_saves_and_names_the_table(
    small_job, fit, monkeypatch, messages
):
    users = np.arange(2001)
    monkeypatch.setattr(memory, "CHECK_SECONDS", 0)
    monkeypatch.setattr(
        memory.MemoryWatch, "_room", lambda watch: 200_000 - 100 * watch._growth()["user"][0]
    )
    with pytest.raises(InputError, match=r'that of "user", with [\d,]+ rows(.|\n)*user\.max_rows'):
        fit(with_users(small_job, users, epochs=1))
    loop = fit(with_users(small_job, users, epochs=1, max_rows=200))
    assert "Resuming from step" in messages()
    assert loop.state.examples == 2001


def test_the_room_is_what_the_limit_leaves(monkeypatch):
    assert memory.MemoryWatch([])._room() > 0
    monkeypatch.setattr(memory, "memory_limit", lambda: 1 << 20)
    assert memory.MemoryWatch([])._room() < -(50 << 20)


def test_without_a_category_pcdf_counts_the_shared_column_with_the_fewest_ids(run, fit):
    job = jobs.load(run.output / "job.yaml", {"model": {"category": None}, "train": {"epochs": 1}})
    assert job.columns("history")[0] == "liked_item"
    assert fit(job).state.job.model.category == "category"


@pytest.fixture(scope="module", params=["pcdf", "din", "sim", "eta", "coarse"])
def export(request, tmp_path_factory):
    """Of a model with ids in every group. Training meets those below 50 often, and 777 once."""
    folder, random, rows = tmp_path_factory.mktemp(request.param), np.random.default_rng(0), 601
    log = {name: random.integers(50, size=rows) for name in ("user", "item")}
    log |= {name: list(random.integers(50, size=(rows, 3))) for name in ("tags", "seen", "shown")}
    log["user"][7] = log["item"][7] = log["tags"][7][0] = 777
    pq.write_table(pa.table(log | {"y": random.random(rows) < 0.3}), folder / "log")
    own = {"kind": "id", "min_count": 2}
    fields = {
        "data": {"train": str(folder / "log"), "label": "y"},
        "features": {
            "user": {"group": "user", **own},
            "item": {"group": "ad", **own},
            "tags": {"group": "ad", **own, "kind": "ids"},
            "seen": {"group": "history", "like": "item"},
            "shown": {"group": "organic", "like": "item"},
        },
        "model": {"kind": request.param, "category": "item", "hidden": [16]},
        "train": {
            "epochs": 1,
            "optimizer": "adam" if request.param in ("din", "eta") else "adagrad",
        },
    }
    light.train.train(jobs.validate(fields), folder / "run")
    return folder / "run/model/1"


def test_an_id_with_no_row_scores_exactly_as_a_missing_one(export, tmp_path):
    serve = tf.saved_model.load(export).signatures["serving_default"]

    def request(x):
        return {"user": x, "item": [x], "tags": [3, x], "seen": [x, 4, x], "shown": [5, x]}

    def score(x):
        inputs = request(x) | {"tags_lengths": [2]}
        return serve(**{k: tf.constant(v, tf.int64) for k, v in inputs.items()})["score"].numpy()[0]

    assert score(MISSING) == score(777) == score(123_456) != score(1)
    ids = [MISSING, 777, 123_456, 1]
    log = pa.Table.from_pylist([request(x) | {"item": x} for x in ids])
    pq.write_table(log, tmp_path / "log")
    light.predict.predict(export, tmp_path / "log", tmp_path / "scores")
    scores = pq.read_table(tmp_path / "scores")["score"].to_numpy()
    np.testing.assert_allclose(scores, list(map(score, ids)), atol=1e-6)


def test_an_export_holds_only_rows_that_exist_and_loads_without_light(small_job, tmp_path):
    users = np.arange(30_001)
    job = with_users(small_job, users, epochs=1)
    job.model.dim, job.features = 16, {"user": job.features["user"]}
    light.train.train(job, tmp_path / "run")
    export = tmp_path / "run/model/1"
    size = sum(file.stat().st_size for file in (export / "variables").iterdir())
    assert 1 < size / (len(users) * (16 * 4 + 8)) < 1.1
    program = """if True:
        import sys, tensorflow as tf
        sys.modules["light"] = None
        with tf.compat.v1.Session(graph=tf.Graph()) as session:  # as TensorFlow Serving loads it
            meta = tf.compat.v1.saved_model.load(session, ["serve"], sys.argv[1])
            signature = meta.signature_def["serving_default"]
            user, score = signature.inputs["user"].name, signature.outputs["score"].name
            print(session.run(score, {user: list(range(50))}).tolist())"""
    scores = json.loads(subprocess.check_output([sys.executable, "-c", program, export]))
    light.predict.predict(export, job.data.train, tmp_path / "scores")
    predicted = pq.read_table(tmp_path / "scores")["score"][:50]
    np.testing.assert_allclose(scores, predicted, atol=1e-6)
    assert len(set(scores)) > 1

    rows = max((export / "variables").glob("*.data-*"))
    rows.write_bytes(b"x" + rows.read_bytes()[1:])
    with pytest.raises(InputError, match="is damaged(.|\n)*checksum"):
        light.predict.predict(export, job.data.train, tmp_path / "scores")


def test_an_export_past_two_gigabytes(small_job, tmp_path):
    job = with_users(small_job, np.arange(9))
    job.model.dim, job.features = 1024, {"user": job.features["user"]}
    step, ids = Trainer(job).step, np.arange(520_000)
    train = tf.function(step.train, autograph=False)
    for part in np.split(ids, 40):
        keys = light.ops.hash_bucket(part, KEYS)
        train(Rows({"user": keys}, None, tf.constant(part % 2, tf.float32)))
    manifest = describe_job(job, Columns(text=[], complete=[]), "run", 1)
    save(step.model, manifest, tmp_path / "1")
    assert max(file.stat().st_size for file in (tmp_path / "1/variables").iterdir()) > 2**31
    some = ids[::499]
    expected = tf.sigmoid(step.model({"user": light.ops.hash_bucket(some, KEYS)}))
    serve = tf.saved_model.load(tmp_path / "1").signatures["serving_default"]
    np.testing.assert_allclose(serve(user=tf.constant(some))["score"], expected, atol=1e-5)
    assert np.ptp(expected) > 1e-3
    shutil.rmtree(tmp_path / "1")
