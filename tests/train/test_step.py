import keras
import numpy as np
import pytest
import tensorflow as tf
from sklearn.metrics import roc_auc_score

from light.logs.batching import Rows
from light.models import ClickModel, Feature
from light.ops.forms import FUSED, STOCK
from light.tables import Training
from light.train.optimizer import Rates
from light.train.step import Gradients, Step
from tests import weights
from tests.models import toy

TABLES = pytest.mark.parametrize("features", [toy.FEATURES, toy.KEYED], ids=["hashed", "keyed"])


def new_step(kind="pcdf", rates=None, layers=None, form=FUSED, **changes):
    keras.utils.set_random_seed(0)
    return Step(ClickModel(toy.architecture(kind, **changes), **(layers or {})), rates, form=form)


def train(step, batches):
    traced = tf.function(step.train, autograph=False, reduce_retracing=True)
    for rows in batches:
        traced(rows)
    return weights.all_weights(step)


def assert_close(ours, theirs):
    weights.assert_close(ours, theirs, rtol=1e-3, atol=1e-4)


def part(rows, first, last):
    """Requests `first` to `last`."""
    splits = rows.splits[first : last + 1]
    own = slice(splits[0], splits[-1])
    features = {
        f.name: rows.features[f.name][own if f.group in ("ad", "bias") else slice(first, last)]
        for f in toy.FEATURES
    }
    return rows._replace(features=features, splits=splits - splits[0], labels=rows.labels[own])


@TABLES
@pytest.mark.parametrize("optimizer", ["adagrad", "adam"])
def test_the_fused_step_equals_the_stock_step(optimizer, features):
    steps = [new_step(rates=Rates(optimizer), form=f, features=features) for f in (FUSED, STOCK)]
    assert_close(*(train(step, [toy.rows(0)] * 3) for step in steps))


@pytest.mark.parametrize(
    ("kind", "optimizer"),
    [("pcdf", "adagrad"), ("pcdf", "adam"), ("sim", "adagrad"), ("coarse", "adagrad")],
)
def test_a_keyed_table_learns_what_a_hashed_one_without_collisions_would(kind, optimizer):
    batches, scores = [toy.rows(0, history=(0, 6))] * 2, []
    for features in toy.FEATURES, toy.KEYED:
        step = new_step(kind, Rates(optimizer), features=features, id_dropout=0)
        for _ in range(2):
            train(step, batches)
            for table in step.tables.values():
                table.decay_rare_rows()
        scores.append(step.model.call(batches[0].features, batches[0].splits))
    np.testing.assert_allclose(*scores, atol=1e-4)


def test_dropout_hides_keyed_rows_and_spares_them_their_update():
    features, ids = (Feature("id", "ad"),), {"id": tf.range(5000, dtype=tf.int64) * 7919}
    step = new_step("coarse", features=features, id_dropout=0.2)
    train(step, [Rows(ids, None, tf.ones(5000))])
    first = weights.keyed_rows(step, "id")["floats"]
    assert len(first) == 5000 and first.any(axis=1).mean() == pytest.approx(0.8, abs=0.02)
    with tf.GradientTape() as tape:
        pulled = step.model.pull(ids, FUSED, Training(tape, step._dropout_seed()))
    shown = pulled.parts("ad")[0].numpy().any(axis=1)
    train(step, [Rows(ids, None, tf.ones(5000))])
    changed = (weights.keyed_rows(step, "id")["floats"] != first).any(axis=1)
    np.testing.assert_array_equal(shown, changed & first.any(axis=1))
    assert shown.mean() == pytest.approx(0.64, abs=0.03)


@TABLES
def test_the_same_seed_gives_the_same_bits(features):
    batches = [toy.rows(0, requests=600)] * 3  # enough for every kernel to use its threads
    np.testing.assert_equal(*(train(new_step(features=features), batches) for _ in range(2)))


@TABLES
def test_the_gradients_of_two_halves_add_up_to_a_step_on_the_whole(features):
    whole, halved, rows = new_step(features=features), new_step(features=features), toy.rows(0)
    for _ in range(2):
        whole.train(rows)
        a, b = halved.gradients(part(rows, 0, 5)), halved.gradients(part(rows, 5, 16))
        tables = []
        for table, *halves in zip(halved.tables.values(), a.tables, b.tables, strict=True):
            tensors = zip(*(table.to_tensors(half, FUSED) for half in halves), strict=True)
            tables.append(table.from_tensors([tf.concat(pair, 0) for pair in tensors]))
        dense = list(map(tf.add, a.dense, b.dense))
        halved.apply(Gradients(dense, tables, *map(tf.add, a[2:], b[2:])))
    assert_close(weights.all_weights(whole), weights.all_weights(halved))


def test_a_row_counts_by_its_weight():
    rows = toy.rows(0)
    first = tf.cast(tf.range(len(rows.labels), dtype=tf.int64) < rows.splits[5], tf.float32)
    weighted = new_step().gradients(rows._replace(weights=3 * first))
    plain = new_step().gradients(part(rows, 0, 5))
    assert_close(
        *(
            {n: times * each.numpy() for n, each in enumerate(x.dense)}
            for x, times in [(weighted, 1), (plain, 3)]
        )
    )
    assert weighted.weight == 3 * plain.weight


def test_weights_that_are_all_zero_do_no_harm():
    step, rows = new_step("coarse"), toy.rows(0)
    assert step.train(rows._replace(weights=tf.zeros_like(rows.labels))) == 0
    assert all(np.isfinite(variable).all() for variable in weights.all_weights(step).values())


def test_a_layers_own_penalty_counts():
    layer = keras.layers.Dense(4, kernel_regularizer=keras.regularizers.L2(100.0))
    step = new_step("coarse", layers={"mid": layer})
    before = layer.kernel.numpy()
    step.train(toy.rows(0))
    assert np.all((layer.kernel.numpy() - before) * before < 0)


@TABLES
@pytest.mark.parametrize("kind", ["pcdf", "sim"])
def test_a_long_history_is_learnt_from(kind, features):
    step = new_step(kind, Rates(dense=0.01), short=10, features=features)
    test = toy.rows(0, 500, history=(30, 41))
    batches = [toy.rows(seed, 128, (3, 4), (35, 36)) for seed in range(1, 121)]
    step.model.adapt([batches[0].features], click_rate=0.2)
    train(step, batches)
    assert (
        roc_auc_score(test.labels, step.model.call(test.features, test.splits)) > 0.74
    )  # the best possible is 0.77


def test_scores_leave_out_the_slots_effect_and_stay_calibrated():
    step, batches = new_step("coarse", Rates(dense=0.01)), []
    for seed in range(150):
        rows = toy.rows(seed, 64, (2, 3), (0, 1))
        chance = np.where(rows.features["slot"] == 0, 0.9, 0.1)
        clicks = np.random.default_rng(seed + 1000).random(len(chance)) < chance
        batches.append(rows._replace(labels=tf.constant(clicks, tf.float32)))
    train(step, batches)
    del rows.features["slot"]
    assert np.mean(tf.sigmoid(step.model.call(rows.features, rows.splits))) == pytest.approx(
        0.3, abs=0.06
    )
