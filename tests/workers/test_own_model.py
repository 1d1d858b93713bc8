import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import light
from tests.acceleration import generated, test_keyed
from tests.acceleration.generated import assert_close
from tests.workers import own_model
from tests.workers.own_model import BATCH, SHARDS


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    command = [
        sys.executable,
        "-m",
        "light.workers",
        "3",
        sys.executable,
        own_model.__file__,
        folder,
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    results = [pickle.loads((folder / f"results-{rank}").read_bytes()) for rank in range(3)]
    return folder, done.stdout, results


def joined(arrays):
    """The batches that the workers' add up to."""
    shards = [own_model.shard(arrays, rank) for rank in range(len(SHARDS))]
    steps = [
        tf.nest.map_structure(lambda *own: np.concatenate([a[at:][:BATCH] for a in own]), *shards)  # noqa: B023
        for at in range(0, max(SHARDS), BATCH)
    ]
    spec = own_model.dataset(arrays).element_spec
    return tf.data.Dataset.from_generator(lambda: iter(steps), output_signature=spec)


def test_all_workers_end_with_the_same_bits_and_logs(run):
    first, *others = run[2]
    for other in others:
        np.testing.assert_equal(other, first)


def test_they_learn_what_stock_does_from_their_joined_batches(run):
    stock, held_out = own_model.compiled(generated.small()), joined(generated.data(1))
    callbacks = [own_model.Slowing(), own_model.stopping()]
    fitting = {"epochs": 5, "shuffle": False, "verbose": 0}
    stock.fit(joined(generated.data()), validation_data=held_out, callbacks=callbacks, **fitting)
    state, history, evaluated = run[2][0]["stock"]
    assert_close(state, generated.state(stock))
    assert list(history) == list(stock.history.history) and len(history["loss"]) == 2
    assert_close(history.values(), stock.history.history.values())
    assert_close(evaluated, stock.evaluate(held_out, verbose=0))


def test_one_worker_stops_all(run):
    _, epochs, steps = run[2][0]["stopped"]
    assert (epochs, steps) == ([0], 2 * 6 + 2 + 1)  # the others hear of it in the next step


def test_keyed_tables_learn_what_one_worker_would(run):
    start = keras.initializers.RandomUniform(seed=0)
    alone = own_model.compiled(test_keyed.new_model(embeddings_initializer=start), None)
    light.accelerate(alone).fit(joined(test_keyed.keys()), epochs=2, shuffle=False, verbose=0)
    assert_close([run[2][0]["keyed"]], [test_keyed.scores(alone)])


def test_only_the_chief_reports_and_writes_checkpoints(run):
    folder, printed, results = run
    assert [file.name for file in folder.glob("checkpoint-*")] == ["checkpoint-0.keras"]
    assert printed.count("Epoch 1/5") == 1
    shared = keras.saving.load_model(folder / "shared.keras")
    np.testing.assert_equal(generated.state(shared), results[0]["stock"][0])


SHORT = """
import keras, numpy as np, light
rank = light.workers.placement().rank
model = keras.Sequential([keras.layers.Embedding(4, 1, "zeros")])
model.compile(keras.optimizers.SGD(0.5), "mse")
light.accelerate(model).fit(np.full(1 + rank, rank), np.full((1 + rank, 1), 3.0), verbose=0)
np.testing.assert_allclose(model.get_weights()[0][:, 0], [1, 2, 0, 0], rtol=1e-6)
"""


@pytest.mark.parametrize("launcher", ["horovodrun", "mpirun"])
def test_other_launchers(launcher, unavailable):
    command = {
        "horovodrun": [Path(sys.executable).with_name("horovodrun"), "--gloo"],
        "mpirun": [
            "mpirun",
            "--allow-run-as-root",
            "--oversubscribe",
            "--mca",
            "btl",
            "self,vader",
        ],
    }[launcher]
    if not shutil.which(command[0]):
        unavailable(f"{launcher} is not installed")
    subprocess.run([*command, "-np", "2", sys.executable, "-c", SHORT], check=True, timeout=300)
