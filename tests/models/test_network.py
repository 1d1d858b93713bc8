"""The user's network in place of the mid stage's perceptron."""

import keras
import keras_rs
import numpy as np
import pytest
import tensorflow as tf
from keras import ops

from light.errors import InputError
from light.logs.batching import Rows
from light.models import ClickModel, Feature
from light.ops.forms import stock_forms
from light.train.step import Step
from tests.models import toy
from tests.models.networks import Dcn, DeepFm

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

ROWS = toy.rows(0, requests=13)
NAMES = ["user", "hour", "item", "genre", "tags", "price", "seen_item", "seen_genre", "seen_stars"]
SHORT = ["short_attention_0", "short_attention_1"]
LONG = ["long_attention_0", "long_attention_1"]
Dense, Lambda = keras.layers.Dense, keras.layers.Lambda


class Spy(keras.layers.Layer):
    def call(self, vectors):
        self.note(vectors)
        return vectors["item"]


def seen_by_network(kind, **changes):
    spy, seen = Spy(), []
    spy.note = seen.append
    model = ClickModel(toy.architecture(kind, **changes), network=spy)
    model.encoder.table.assign(keras.random.normal(model.encoder.table.shape, seed=0))
    model.call(ROWS.features, ROWS.splits)
    return model, {name: vector.numpy() for name, vector in seen[-1].items()}


def coarse(network):
    return ClickModel(toy.architecture("coarse"), network=network)


@pytest.mark.parametrize(
    ("kind", "more"),
    [
        ("coarse", []),
        ("din", [*SHORT, "history_counts"]),
        *((kind, [*SHORT, *LONG, "history_counts"]) for kind in ("pcdf", "sim", "eta")),
    ],
)
def test_it_gets_equally_wide_vectors_by_name_in_the_jobs_order(kind, more):
    model, vectors = seen_by_network(kind)
    assert list(vectors) == NAMES + more
    assert {vector.shape for vector in vectors.values()} == {(len(ROWS.labels), 8)}
    assert not any(name.startswith("mid/tower") for name in model.named_variables())


def test_each_vector_is_that_of_its_feature(form):
    model, vectors = seen_by_network("coarse")
    requests, columns = np.repeat(np.arange(13), np.diff(ROWS.splits)), ROWS.features

    def mean(table, ids):
        known = [id for id in ids if id >= 0] or [-1]
        return model.vectors_of(table, tf.constant(known, tf.int64)).numpy().mean(axis=0)

    expected = {
        "user": np.array([mean("user", [id]) for id in columns["user"].numpy()])[requests],
        "item": model.vectors_of("item", columns["item"]),
        "tags": [mean("tags", ids) for ids in columns["tags"].to_list()],
        "seen_item": np.array([mean("item", x[-5:]) for x in columns["seen_item"].to_list()])[
            requests
        ],
    }
    weights = dict(
        zip(["hour", "price", "seen_stars"], model.mid_stage.numbers.numpy(), strict=True)
    )
    stars = [np.log1p(each[-5:] or [0]).mean() for each in columns["seen_stars"].to_list()]
    hours = np.log1p(columns["hour"].numpy())[requests]
    prices = np.minimum(np.log1p(columns["price"]), 6)
    for name, x in ("hour", hours), ("price", prices), ("seen_stars", np.array(stars)[requests]):
        expected[name] = np.c_[np.nan_to_num(x), np.isnan(x), np.ones(len(x))] @ weights[name]
    for name, wanted in expected.items():
        np.testing.assert_allclose(vectors[name], wanted, atol=1e-5, err_msg=name)


def test_a_feature_keeps_its_name_against_lights_own():
    features = (*toy.FEATURES, Feature("history_counts", "ad", "number"))
    spy, seen = Spy(), []
    spy.note = seen.append
    ClickModel(toy.architecture("din", features=features), network=spy)
    assert list(seen[-1])[-4:] == ["history_counts", *SHORT, "history_counts_"]


@pytest.mark.parametrize(
    ("kind", "network", "features"),
    [
        ("pcdf", DeepFm, toy.KEYED),
        ("din", Dcn, toy.FEATURES),
        ("sim", Dcn, toy.KEYED),
        ("eta", DeepFm, toy.FEATURES),
        ("coarse", Dcn, toy.KEYED[:3] + toy.FEATURES[3:]),
    ],
)
def test_every_kind_learns_and_its_stock_stages_equal_the_fused_whole(kind, network, features):
    keras.utils.set_random_seed(0)
    others = {"pre": Dense(8), "mid": Dense(3), "post": Dense(2)} if kind == "pcdf" else {}
    model = ClickModel(toy.architecture(kind, features=features), network=network(), **others)
    train = tf.function(Step(model).train, autograph=False)
    losses = [train(ROWS) for _ in range(60)]
    assert losses[-1] < 0.7 * losses[0]
    with stock_forms():
        state = model.pre(ROWS.features)
        hidden, _ = model.mid(ROWS.features, ROWS.splits, state)
        chained = model.post(ROWS.features, ROWS.splits, state, hidden)
    np.testing.assert_allclose(chained, model(ROWS.features, ROWS.splits), atol=1e-4)


def functional(struct):
    inputs = {name: keras.Input((8,), name=name) for name in ("price", "item")}
    return keras.Model(struct(inputs), Dense(1)(inputs["price"] * inputs["item"]))


def on_one_tensor():
    joined = keras.Input((8 * len(NAMES),))
    return keras.Model(joined, Dense(2)(joined))


WAYS = {
    "a dict of inputs": lambda: functional(dict),
    "a list of inputs": lambda: functional(lambda inputs: list(inputs.values())),
    "one input": on_one_tensor,
    "a sequence on the dict": lambda: keras.Sequential([Lambda(lambda v: v["item"]), Dense(1)]),
    "a sequence on a model": lambda: keras.Sequential([functional(dict), Dense(1)]),
    "a sequence on a list": lambda: keras.Sequential([keras.layers.Concatenate(), Dense(1)]),
    "a sequence on one tensor": lambda: keras.Sequential([Dense(3, "relu"), Dense(1)]),
    "dot products": keras_rs.layers.DotInteraction,
    "a squeeze": lambda: Lambda(lambda v: tf.squeeze(v["item"][:, :1])),
    "three axes": lambda: Lambda(lambda v: ops.stack(list(v.values()), axis=1)),
    "bfloat16": lambda: Dense(4, dtype="mixed_bfloat16", activity_regularizer="l2"),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_network_may_be_written_in_many_ways(way):
    model = coarse(WAYS[way]())
    one = toy.rows(1, requests=1, ads=(1, 2))
    Step(model).train(ROWS)
    assert model.encoder.table.numpy().any()
    assert model(one.features, one.splits).shape == (1,)


def test_one_number_is_the_logit_unless_a_sigmoid_gave_it():
    def logits(function):
        model = coarse(Lambda(lambda vectors: function(vectors["price"] * 0 + 1.5)))
        return model(ROWS.features, ROWS.splits)

    for function in lambda x: x[:, 0], lambda x: x[:, :1], lambda x: tf.sigmoid(x[:, :1])[:, 0]:
        np.testing.assert_allclose(logits(function), 1.5, atol=1e-5)


@pytest.mark.parametrize("features", [toy.FEATURES, toy.KEYED])
def test_products_of_rows_that_start_at_zero_are_learnt(features):
    keras.utils.set_random_seed(0)
    dot = Lambda(lambda vectors: ops.sum(vectors["user"] * vectors["item"], axis=1))
    model = ClickModel(toy.architecture("coarse", features=features[0:3:2]), network=dot)
    user, item = np.random.default_rng(0).integers(6, size=(2, 101))
    labels = tf.constant((user + item) % 2, tf.float32)
    rows = Rows({"user": tf.constant(user), "item": tf.constant(item)}, None, labels)
    train = tf.function(Step(model).train, autograph=False)
    for _ in range(100):
        train(rows)
    np.testing.assert_array_equal(model(rows.features) > 0, labels)


def test_batch_normalization_has_settled_after_a_few_steps():
    keras.utils.set_random_seed(0)
    step = Step(coarse(network := Dcn(dropout=0)))
    train = tf.function(step.train, autograph=False)
    for _ in range(40):
        train(ROWS)
    trained, scored = (
        step.model.training_logits(ROWS.features, ROWS.splits, training)[0]
        for training in (True, False)
    )
    assert np.std(scored) == pytest.approx(np.std(trained), rel=0.2)
    assert network.norm.momentum == 0.99


def test_regularizers_count():
    def gradient(regularizer):
        step = Step(coarse(dense := Dense(2, kernel_initializer="ones", **regularizer)))
        names = list(step.optimizer.dense)
        step.model.mid_head.kernels[0].assign(tf.zeros([2, 1]))
        assert dense.kernel.value is step.optimizer.dense["own/network/0"]
        return step.gradients(ROWS).dense[names.index("own/network/0")]

    assert not np.any(gradient({}))
    penalised = gradient({"kernel_regularizer": keras.regularizers.L2(0.5)})
    np.testing.assert_allclose(penalised, len(ROWS.labels))


STRAY = tf.Variable(1.0, name="stray")


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda v: v["itme"], r"(?s)test_network.py, line \d+: .*KeyError: itme.*Here: user, hour"),
        (lambda v: v["item"] if v["item"][0, 0] > 0 else v["user"], r"test_network.py, line \d+"),
        (lambda v: ops.sum(v["item"], axis=0), r"for 7 rows it gave the shape \(8,\)"),
        (lambda v: v, "must return one tensor"),
        (lambda v: v["item"] * STRAY, '"stray:0", which is not among its weights'),
    ],
)
def test_mistakes_show_when_the_model_is_made(function, message):
    with pytest.raises(InputError, match=message):
        coarse(Lambda(function))


def test_an_input_that_is_no_feature_is_named():
    wrong = keras.Input((8,), name="iten")
    with pytest.raises(InputError, match='the input "iten". Did you mean "item"'):
        coarse(keras.Model(wrong, Dense(1)(wrong)))


def test_keras_saves_a_model_with_a_network(tmp_path):
    model = coarse(functional(dict))
    Step(model).train(ROWS)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_array_equal(*(each(ROWS.features, ROWS.splits) for each in (loaded, model)))
