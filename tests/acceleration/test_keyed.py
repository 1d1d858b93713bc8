import keras
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
from keras import layers, ops, optimizers

import light
from light.errors import InputError
from light.models import Embedding
from tests.acceleration.generated import IDS, assert_close, data
from tests.acceleration.test_saving import without_light

SPREAD = 2**58 + 12345  # id i has the key i * SPREAD


def keys(seed=0):
    x, y = data(seed)
    return {"a": x["a"] * SPREAD, "list": np.where(x["list"] > 0, x["list"] * SPREAD, -1)}, y


def new_model(rows=None, **options):
    keras.utils.set_random_seed(0)
    x = {
        "a": keras.Input((), dtype="int64", name="a"),
        "list": keras.Input((5,), dtype="int64", name="list"),
    }
    items = Embedding(rows, 3, name="items", **options)
    lists = Embedding(rows, 3, pool=True, name="lists", **options)
    twice = items(x["a"]) + ops.sum(items(x["list"]), 1)
    joined = ops.concatenate([twice, lists(x["list"])], 1)
    ramp = keras.initializers.Constant(np.linspace(-1, 1, 6)[:, None])
    return keras.Model(x, layers.Dense(1, "sigmoid", kernel_initializer=ramp)(joined))


def trained(optimizer, **options):
    model = new_model(**options)
    model.compile(optimizer, "binary_crossentropy")
    light.accelerate(model).fit(*keys(), batch_size=16, epochs=2, shuffle=False, verbose=0)
    return model


def scores(model, seed=1):
    return model.predict(keys(seed)[0], verbose=0)


@pytest.mark.parametrize(
    "optimizer",
    [
        lambda: optimizers.SGD(0.5, clipnorm=0.05),
        lambda: optimizers.Adagrad(0.5, 1e-3, global_clipnorm=0.1),
        lambda: optimizers.AdamW(0.05, weight_decay=0.5, global_clipnorm=1e9),
    ],
)
def test_it_learns_what_a_table_with_a_row_for_each_id_does(optimizer):
    """A global norm has stock merge a row's gradients, as a keyed table always does."""
    start = {"embeddings_initializer": keras.initializers.Constant(0.01)}
    dense, (x, y) = new_model(IDS, **start), keys()
    dense.compile(optimizer(), "binary_crossentropy")
    ids = {name: np.where(each < 0, -1, each // SPREAD) for name, each in x.items()}
    fitting = {"batch_size": 16, "epochs": 2, "shuffle": False, "verbose": 0}
    light.accelerate(dense, lazy=True).fit(ids, y, **fitting)
    keyed = trained(optimizer(), **start)
    assert keyed.get_layer("items").embeddings.rows == IDS
    assert_close([keyed.predict(x, verbose=0)], [dense.predict(ids, verbose=0)])


def test_two_towers_learn_from_a_log_of_strings(tmp_path):
    users, items = np.random.default_rng(0).integers(20, size=(2, 3001))
    log = {"user": [f"u{u}" for u in users], "item": items, "clicked": (users + items) % 2}
    pq.write_table(pa.table(log), tmp_path / "log")
    specs = {"user": light.data.Hashed(None), "item": light.data.Hashed(None)}
    batches = light.data.read(tmp_path / "log", specs | {"clicked": light.data.Label()}, 64)
    keras.utils.set_random_seed(0)
    x = {name: keras.Input((), dtype="int64", name=name) for name in specs}
    model = keras.Model(x, ops.sigmoid(layers.Dot(1)([Embedding(None, 4)(k) for k in x.values()])))
    model.compile(optimizers.Adam(0.05), "binary_crossentropy", metrics=["auc"])
    examples = batches.map(lambda batch: ({name: batch[name] for name in x}, batch["clicked"]))
    history = light.accelerate(model).fit(examples, epochs=3, shuffle=False, verbose=0).history
    assert history["auc"][-1] > 0.99


@pytest.mark.parametrize("run_eagerly", [False, True])
def test_a_key_learns_from_its_first_row_in_a_model_that_ignores_training(run_eagerly):
    class Model(keras.Model):
        def __init__(self):
            super().__init__()
            self.table = Embedding(None, 1, embeddings_initializer="zeros")

        def call(self, keys):
            return self.table(keys)

    model, x = Model(), np.array([7, SPREAD])
    model.compile(optimizers.SGD(1.0), "mse", run_eagerly=run_eagerly)
    light.accelerate(model).fit(x, np.array([[2.0], [3.0]]), verbose=0)
    np.testing.assert_allclose(model.predict(x, verbose=0), [[2], [3]])


def test_an_unknown_key_is_a_missing_one_and_limits_hold():
    model = trained(optimizers.Adagrad(0.5))
    x = keys(1)[0]
    unknown = {name: np.where(each < 0, 77, each) for name, each in x.items()}
    np.testing.assert_array_equal(model.predict(unknown, verbose=0), scores(model))
    table = model.get_layer("items")
    np.testing.assert_array_equal(table(unknown["list"])._keras_mask, x["list"] >= 0)
    assert table.embeddings.rows == IDS
    assert trained("sgd", max_rows=5).get_layer("items").embeddings.rows <= 5
    assert trained("sgd", min_count=1000).get_layer("items").embeddings.rows == 0


def test_saving_keeps_rows_and_state_and_the_export_is_stock(tmp_path):
    model = trained(optimizers.Adam(0.05))
    model.export(tmp_path / "export", verbose=False)
    model.fit(*keys(2), verbose=0)
    model.export(tmp_path / "export", verbose=False)
    assert_close(without_light(tmp_path, keys(1)), [scores(model)])

    tf.saved_model.save(model, tmp_path / "direct")
    signature = (direct := tf.saved_model.load(tmp_path / "direct")).signatures["serving_default"]
    given = dict(
        zip(sorted(signature.structured_input_signature[1]), keys(1)[0].values(), strict=True)
    )
    assert direct and np.allclose(*signature(**given).values(), scores(model))

    model.save(tmp_path / "whole.keras")
    model.save_weights(tmp_path / "own.weights.h5")
    copied, first = model.get_weights(), scores(model)
    other = trained(
        optimizers.Adam(0.05), embeddings_initializer=keras.initializers.RandomUniform(seed=5)
    )
    other.load_weights(tmp_path / "own.weights.h5")
    loaded = light.accelerate(keras.saving.load_model(tmp_path / "whole.keras"))
    x, y = keys(3)
    x["a"][:9] = np.arange(9)  # new keys
    for each in (model, other, loaded):
        each.fit(x, y, shuffle=False, verbose=0)
        np.testing.assert_array_equal(each.predict(x, verbose=0), model.predict(x, verbose=0))
    model.set_weights(copied)
    np.testing.assert_array_equal(scores(model), first)


def test_another_optimizer_keeps_the_rows_and_a_frozen_table_stays():
    model = trained(optimizers.Adam(0.05))
    items, lists, x = model.get_layer("items"), model.get_layer("lists"), keys()[0]["list"]
    before = items(x), lists(x)
    lists.trainable = False
    model.compile(optimizers.Adagrad(1e-3), "binary_crossentropy")
    model.fit(*keys(), verbose=0)
    assert 0 < np.abs(items(x) - before[0]).max() < 0.01 < np.abs(before[0]).max()
    np.testing.assert_array_equal(lists(x), before[1])


class KeyedInside(layers.Layer):
    def __init__(self):
        super().__init__()
        self.table = Embedding(None, 1)

    def call(self, units):
        return units + self.table(tf.argmax(units, 1))


def test_what_would_lose_keys_or_rows_is_refused(tmp_path):
    model = new_model()
    model.compile("sgd", "mse")
    with pytest.raises(InputError, match="light.accelerate"):
        model.fit(*keys(), verbose=0)
    with pytest.raises(InputError, match="tf.train.Checkpoint"):
        tf.train.Checkpoint(model=model).save(tmp_path / "checkpoint")
    with pytest.raises(InputError, match="keyed table"):
        model.save(tmp_path / "old.h5")
    with pytest.raises(InputError, match="not those of a keyed table"):
        model.set_weights([np.array(each) for each in model.get_weights()])
    with pytest.raises(InputError, match="RMSprop cannot train the keyed table"):
        trained("rmsprop")
    with pytest.raises(InputError, match="a job cannot hold"):
        light.models.ClickModel(
            light.models.Architecture((light.models.Feature("a", "ad", "id", 9),), "coarse"),
            mid=KeyedInside(),
        ).layer_tables()
    with pytest.raises(InputError, match="needs int64 keys"):
        Embedding(None, 3)(np.ones(2, "float32"))
    with pytest.raises(InputError, match="cannot start from GlorotUniform"):
        Embedding(None, 3, embeddings_initializer="glorot_uniform")
