import shutil
import threading
from contextlib import contextmanager

import numpy as np
import pytest
import tensorflow as tf

import light
from light import job as jobs
from light.data.specs import KEYS
from light.export.describing import describe_job
from light.export.saving import save
from light.logs.columns import Columns
from light.ops.forms import FUSED
from light.ops.update import Update
from light.tables import RowOptimizer
from light.train.build import build_model
from tests.serve.servers import Server, request

FEATURES = {
    "user": {"group": "user", "kind": "id", "buckets": 101},
    "hour": {"group": "context", "kind": "number"},
    "item": {"group": "ad", "kind": "id"},
    "price": {"group": "ad", "kind": "number"},
    "tags": {"group": "ad", "kind": "ids", "buckets": 101},
    "seen": {"group": "history", "like": "item"},
    "dwell": {"group": "history", "kind": "number"},
    "organic": {"group": "organic", "like": "item"},
}


def export(path, seed=0, kind="pcdf", features=FEATURES):
    """A model with random weights, so that every input matters."""
    sizes = {"kind": kind, "dim": 8, "hidden": [16], "long": 100, "short": 10, "category": "item"}
    data = {"train": "unused", "label": "clicked"}
    job = jobs.validate({"data": data, "features": features, "model": sizes})
    model, random = build_model(job), np.random.default_rng(seed)
    for weight in model.trainable_variables:
        weight.assign(random.normal(0, 0.3, weight.shape))
    if keyed := model.encoder.tables.get("keyed"):  # most of the items that requests name get a row
        keys = light.ops.hash_bucket(np.arange(90), KEYS)
        values = random.normal(0, 0.3, (90, 8)).astype(np.float32)
        keyed.use(RowOptimizer("adagrad", 1, 1))
        gradient = keyed.from_tensors([values, keys, np.ones(90, np.int32), [90]])
        keyed.push(gradient, Update(1.0, 1.0, 1.0, 0.0, 0.0), 0, FUSED)
    text = [name for name in features if job.table(name) == "item"]
    save(model, describe_job(job, Columns(text=text, complete=list(features)), "run", 1), path)


@pytest.fixture(scope="session")
def exports(tmp_path_factory):
    """Holds versions 1 and 2."""
    folder = tmp_path_factory.mktemp("exports")
    for version in (1, 2):
        export(folder / str(version), seed=version)
    return folder


@pytest.fixture(scope="session")
def expected(exports):
    """The scores of stock TensorFlow, for a request and a version."""
    models = {version: tf.saved_model.load(str(exports / str(version))) for version in (1, 2)}

    def score(inputs, version=2):
        serve = models[version].signatures["serving_default"]
        specs = serve.structured_input_signature[1]
        tensors = {name: tf.constant(inputs[name], spec.dtype) for name, spec in specs.items()}
        return pytest.approx(serve(**tensors)["score"].numpy(), abs=1e-5)

    return score


@pytest.fixture(scope="session")
def server(exports):
    with Server(exports, "--part-size", 20, "--max-body-mb", 1) as running:
        yield running


@pytest.fixture
def folder(exports, tmp_path):
    """A model folder of the test's own, with version 1."""
    shutil.copytree(exports / "1", tmp_path / "model/1")
    return tmp_path / "model"


@pytest.fixture
def traffic(expected):
    """Ranks without pause, and at the end checks each answer against the version that it names."""

    @contextmanager
    def run(server):
        inputs, answers, stop = request(45), [], threading.Event()

        def send():
            while not stop.wait(0.01):
                try:
                    answers.append(server.predict("rank", inputs | {"cache_key": "k"}))
                except Exception as error:
                    answers.append({"version": error})

        sender = threading.Thread(target=send)
        sender.start()
        try:
            yield lambda: answers[-1]["version"] if answers else None
        finally:
            stop.set()
            sender.join()
        scores = {version: expected(inputs, version) for version in (1, 2)}
        assert {answer["version"] for answer in answers} <= {1, 2}
        assert all(answer["score"] == scores[answer["version"]] for answer in answers)

    return run
