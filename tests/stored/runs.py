"""Writes an archive of small runs, and holds the ways in which the tests take them further.

    PYTHONPATH=RELEASE python tests/stored/runs.py tests/stored/format-N-runs.tar.xz [NAME ...]

RELEASE is a built checkout of the release to store. This file uses only what the manual shows, so
the same calls run on that release and on today's. Format 1 is that of commit caff05e, and all its
tables are hashed.

    log/, later/     the files that the runs have seen, and two that they have not
    rows.parquet     rows to score
    NAME/            each run's folder as the release left it, less tensorboard/
    results.json     for each run, what the release gave for it as stored and after each of WAYS
"""

import contextlib
import json
import os
import shutil
import signal
import sys
import tarfile
import tempfile
import threading
import time
from pathlib import Path

import keras
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

import light

# A run knows its files by their absolute paths. These hold wherever the archive is unpacked.
LOG, LATER = "/proc/self/cwd/log", "/proc/self/cwd/later"
PATIENCE = 90  # seconds

PLAIN = {
    "user_id": {"group": "user", "kind": "id"},
    "age": {"group": "user", "kind": "number"},
    "query": {"group": "context", "kind": "id", "buckets": 23},
    "hour": {"group": "context", "kind": "number"},
    "item": {"group": "ad", "kind": "id", "min_count": 2, "max_rows": 35},
    "category": {"group": "ad", "kind": "id"},
    "tags": {"group": "ad", "kind": "ids", "length": 3},
    "price": {"group": "ad", "kind": "number"},
    "slot": {"group": "bias", "kind": "id"},
    "height": {"group": "bias", "kind": "number"},
}
HISTORY = {
    "liked_item": {"group": "history", "like": "item"},
    "liked_category": {"group": "history", "like": "category"},
    "dwell": {"group": "history", "kind": "number"},
}
ORGANIC = {
    "organic_item": {"group": "organic", "like": "item"},
    "organic_price": {"group": "organic", "kind": "number"},
}
ALL = PLAIN | HISTORY | ORGANIC
FAST = {"learning_rate": 0.01, "table_learning_rate": 0.1}
ADAM = {"optimizer": "adam", "table_learning_rate": 0.02}

# Equal widths give many variables of one shape, which only their values tell apart.
# What a job leaves out is the default of the release that ran it.
RUNS = {
    "pcdf": (ALL, {"kind": "pcdf", "category": "category"}, {"epochs": 2}),
    "pcdf-own-layers": (ALL, {"kind": "pcdf"}, FAST | ADAM | {"epochs": 1, "seed": 1}),
    "din-stopped": (ALL, {"kind": "din"}, FAST | ADAM | {"epochs": 1, "seed": 2}),
    "sim-held-back": (PLAIN | HISTORY, {"kind": "sim", "category": "category"}, FAST),
    "eta-following": (ALL, {"kind": "eta", "id_dropout": 0.2}, FAST | {"seed": 3}),
    "coarse-no-history": (PLAIN, {"kind": "coarse"}, {"optimizer": "adam", "epochs": 1}),
}


class Places(keras.layers.Layer):
    """Adds a learnt vector to each of the state's."""

    def build(self, shape):
        self.embedding = light.models.Embedding(shape[1], shape[2])

    def call(self, vectors):
        return vectors + self.embedding(keras.ops.arange(vectors.shape[1], dtype="int64"))


def layers_of(name):
    """They have no names, so Keras numbers them differently each time."""
    if name != "pcdf-own-layers":
        return None
    layers = keras.layers
    return {
        "pre": keras.Sequential([Places(), layers.LayerNormalization()]),
        "mid": keras.Sequential(
            [
                # Without tanh its bias would have no gradient, and Adam would follow rounding.
                layers.Dense(8, "tanh"),
                layers.BatchNormalization(momentum=0.9),
                layers.Dropout(0.2, seed=1),
            ]
        ),
        "post": keras.Sequential(
            [layers.Dropout(0.1, seed=2), layers.Dense(8, "tanh"), layers.Dense(8, "tanh")]
        ),
    }


def fields_of(name):
    return yaml.safe_load(Path(name, "job.yaml").read_text())


def load(fields):
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        yaml.safe_dump(fields, file, sort_keys=False)
        file.flush()
        return light.job.load(file.name)


def job_of(name, log=None, **train):
    """The run's own job, with another log or other keys in `train`."""
    fields = fields_of(name)
    fields["data"]["train"] = log or fields["data"]["train"]
    fields["train"] |= {"checkpoint_seconds": 300} | train
    return load(fields)


def metrics_of(run):
    path = Path(run, "metrics.json")
    return json.loads(path.read_text()) if path.exists() else {}


def newest(folder):
    return max((int(path.name) for path in Path(folder).glob("[0-9]*")), default=0)


def scores_of(model, rows="rows.parquet"):
    with tempfile.TemporaryDirectory() as folder:
        light.predict.predict(model, str(rows), f"{folder}/scores.parquet")
        return pq.read_table(f"{folder}/scores.parquet")["score"].to_pylist()


def result_of(run):
    """What the run has counted, and the scores of its newest version."""
    metrics = metrics_of(run)
    keys = "steps", "examples", "batch_size", "best_epoch", "files_learnt", "files_set_aside"
    counts = {key: metrics[key] for key in keys if key in metrics}
    counts["version"] = newest(f"{run}/model")
    return {"counts": counts, "scores": scores_of(f"{run}/model")}


@contextlib.contextmanager
def stopped_when(condition):
    """Sends this process SIGTERM once the condition holds, and expects the run to give way."""
    over = threading.Event()

    def watch():
        give_up = time.monotonic() + PATIENCE
        while not over.wait(0.005):
            if condition() or time.monotonic() > give_up:
                return signal.raise_signal(signal.SIGTERM)

    def unheard(*_):
        raise AssertionError("The run did not listen for SIGTERM.")

    earlier, watcher = signal.signal(signal.SIGTERM, unheard), threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    except SystemExit as stop:
        assert stop.code == 143
    else:
        raise AssertionError("The run ended before it was stopped.")
    finally:
        over.set()
        watcher.join()
        signal.signal(signal.SIGTERM, earlier)


def follow_until(files, job, output, **options):
    """Follows until so many files are dealt with and there is a new version."""
    version = newest(f"{output}/model")

    def done():
        metrics = metrics_of(output)
        dealt_with = metrics.get("files_learnt", 0) + metrics.get("files_set_aside", 0)
        return dealt_with >= files and newest(f"{output}/model") > version

    with stopped_when(done):
        light.train.follow(job, output, **options)
    assert done(), f"It stalled, or published nothing: {metrics_of(output)}"


def deliver():
    shutil.copytree("later", "log", dirs_exist_ok=True)


def resume(name):
    """Goes on in the run's own folder, as it was started."""
    job = job_of(name)
    if name == "eta-following":  # the rest of the file under way, then the new ones
        deliver()
        follow_until(4, job, name)
        return name
    if name == "sim-held-back":  # it is over, so all that can be left to do is the export
        shutil.rmtree(f"{name}/model")
    elif name != "din-stopped":
        job = job_of(name, epochs=fields_of(name)["train"]["epochs"] + 1)
    light.train.train(job, name, layers=layers_of(name))
    return name


def follow(name):
    """Follows the log, which has two new files. A finished run does so in its own folder.

    There the first file is learnt, and the second vouches for that against the stored export.
    """
    deliver()
    if files := {"din-stopped": 2, "eta-following": 3}.get(name):  # half a file counts as unseen
        follow_until(files, job_of(name), "new", init_from=name)
        return "new"
    follow_until(2, job_of(name), name, layers=layers_of(name))
    return name


def start_from(name):
    """Trains a new run on the later files, from the stored weights."""
    job = job_of(name, LATER, epochs=1)
    light.train.train(job, "new", layers=layers_of(name), init_from=name)
    return "new"


WAYS = {way.__name__: way for way in (resume, follow, start_from)}


def simulate(day, requests):
    """Four ads a request. Clicks depend on the ad, its slot, the history and the organic list."""
    random, rows = np.random.default_rng(day), []
    for request in range(requests):
        user = int(random.integers(30))
        liked = random.integers(40, size=random.integers(25))
        organic = random.integers(40, size=random.integers(5))
        shared = {
            "request_id": day * 1000 + request,
            "user_id": f"user {user}",
            "age": 18.0 + user if user % 7 else None,
            "query": f"query {random.integers(8)}",
            "hour": float(random.integers(24)),
            "liked_item": liked.tolist(),
            "liked_category": [f"category {item % 5}" for item in liked],
            "dwell": random.integers(1, 300, len(liked)).astype(float).tolist(),
            "organic_item": organic.tolist(),
            "organic_price": random.integers(1, 50, len(organic)).astype(float).tolist(),
        }
        for slot, item in enumerate(random.integers(40, size=4).tolist()):
            price = round(random.lognormal(2, 1), 1)
            logit = 0.7 * (item % 5) - 1.2 * np.log(price) - 0.3 * slot + 0.5
            logit += (item in liked) - (item in organic)
            ad = {
                "item": item if random.random() > 0.03 else None,
                "category": f"category {item % 5}",
                "tags": random.integers(12, size=random.integers(5)).tolist(),
                "price": price if random.random() > 0.05 else None,
                "slot": slot,
                "height": float(100 * slot + random.integers(50)),
                "clicked": int(random.logistic() < logit),
            }
            rows.append(shared | ad)
    return pa.Table.from_pylist(rows)


def write_file(path, day, requests):
    Path(path).parent.mkdir(exist_ok=True)
    pq.write_table(simulate(day, requests), path, row_group_size=200, compression="none")
    os.utime(path, (day * 86400,) * 2)  # in whole seconds, which any unpacking keeps


def write_run(name):
    features, model, train = RUNS[name]
    fields = {
        "data": {"train": LOG, "label": "clicked", "request": "request_id", "user": "user_id"},
        "features": features,
        "model": model | {"dim": 4, "hidden": [8, 8], "long": 16, "short": 4},
        "train": train,
    }
    job = load(fields)

    def steps_later(count):  # with a checkpoint after each step
        last = newest(f"{name}/checkpoints")
        return lambda: newest(f"{name}/checkpoints") >= last + count

    if name == "eta-following":
        os.rename("log/day-2.parquet", "day-2.parquet")
        follow_until(1, job, name)
        os.rename("day-2.parquet", "log/day-2.parquet")
        with stopped_when(steps_later(2)):
            light.train.follow(job_of(name, checkpoint_seconds=0), name)
        assert metrics_of(name)["files_learnt"] == 1
        return
    metrics = light.train.train(job, name, layers=layers_of(name))
    if name == "sim-held-back":
        assert metrics["best_epoch"] < len(metrics["epochs"])
    if name == "din-stopped":  # in its second epoch, so that it has an export too
        with stopped_when(steps_later(5)):
            light.train.train(job_of(name, epochs=2, checkpoint_seconds=0), name)


def write(archive, names):
    """Works in the current folder."""
    for day, folder in enumerate(["log", "log", "later", "later"], 1):
        write_file(f"{folder}/day-{day}.parquet", day, 120)
    write_file("rows.parquet", 5, 16)
    results = {}
    for name in names:
        write_run(name)
        shutil.rmtree(f"{name}/tensorboard")  # its files are named after the machine
        results[name] = {"stored": result_of(name)}
        for label, way in WAYS.items():
            with tempfile.TemporaryDirectory() as copy:
                shutil.copytree(".", copy, dirs_exist_ok=True)
                with contextlib.chdir(copy):
                    results[name][label] = result_of(way(name))
    Path("results.json").write_text(json.dumps(results))

    def ownerless(entry):
        return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(archive, "x:xz", preset=9) as tar:
        for path in sorted(os.listdir()):
            tar.add(path, filter=ownerless)


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    print(f"Writing with {light.__file__}")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        write(target, sys.argv[2:] or RUNS)
