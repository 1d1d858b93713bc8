import keras
import numpy as np
import pytest
import tensorflow as tf
from sklearn.metrics import roc_auc_score

from light.models import ClickModel
from light.ops.forms import stock_forms
from light.ops.update import TableGradient
from light.train.optimizer import Rates
from light.train.step import Gradients, Step
from tests.models import toy


def new_step(kind="pcdf", rates=None, layers=None, **changes):
    keras.utils.set_random_seed(0)
    return Step(ClickModel(toy.architecture(kind, **changes), **(layers or {})), rates)


def train(step, batches):
    traced = tf.function(step.train, autograph=False, reduce_retracing=True)
    for rows in batches:
        traced(rows)
    return [variable.numpy() for variable in step.variables]


def assert_close(ours, theirs):
    for one, other in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-3, atol=1e-4)


def part(rows, first, last):
    """Requests `first` to `last`."""
    splits = rows.splits[first : last + 1]
    own = slice(splits[0], splits[-1])
    features = {
        f.name: rows.features[f.name][own if f.group in ("ad", "bias") else slice(first, last)]
        for f in toy.FEATURES
    }
    return rows._replace(features=features, splits=splits - splits[0], labels=rows.labels[own])


@pytest.mark.parametrize("optimizer", ["adagrad", "adam"])
def test_the_fused_step_equals_the_stock_step(optimizer):
    batches, rates = [toy.rows(0)] * 3, Rates(optimizer)
    fused = train(new_step(rates=rates), batches)
    with stock_forms():
        assert_close(fused, train(new_step(rates=rates), batches))


def test_the_same_seed_gives_the_same_bits():
    batches = [toy.rows(0, requests=600)] * 3  # enough for every kernel to use its threads
    for one, other in zip(*(train(new_step(), batches) for _ in range(2)), strict=True):
        np.testing.assert_array_equal(one, other)


def test_the_gradients_of_two_halves_add_up_to_a_step_on_the_whole():
    whole, halved, rows = new_step(), new_step(), toy.rows(0)
    for _ in range(2):
        whole.train(rows)
        a, b = halved.gradients(part(rows, 0, 5)), halved.gradients(part(rows, 5, 16))
        merged = [
            tf.concat(x, 0) for x in zip(a.tables[0].merged(), b.tables[0].merged(), strict=True)
        ]
        table = TableGradient.of_rows(halved.optimizer.tables[0], *merged)
        dense = list(map(tf.add, a.dense, b.dense))
        halved.apply(Gradients(dense, [table], *map(tf.add, a[2:], b[2:])))
    assert_close(whole.variables, halved.variables)


def test_a_row_counts_by_its_weight():
    rows = toy.rows(0)
    first = tf.cast(tf.range(len(rows.labels), dtype=tf.int64) < rows.splits[5], tf.float32)
    weighted = new_step().gradients(rows._replace(weights=3 * first))
    plain = new_step().gradients(part(rows, 0, 5))
    assert_close(weighted.dense, [3 * gradient for gradient in plain.dense])
    assert weighted.weight == 3 * plain.weight


def test_weights_that_are_all_zero_do_no_harm():
    step, rows = new_step("coarse"), toy.rows(0)
    assert step.train(rows._replace(weights=tf.zeros_like(rows.labels))) == 0
    assert all(np.isfinite(variable).all() for variable in step.variables)


def test_a_layers_own_penalty_counts():
    layer = keras.layers.Dense(4, kernel_regularizer=keras.regularizers.L2(100.0))
    step = new_step("coarse", layers={"mid": layer})
    before = layer.kernel.numpy()
    step.train(toy.rows(0))
    assert np.all((layer.kernel.numpy() - before) * before < 0)


@pytest.mark.parametrize("kind", ["pcdf", "sim"])
def test_a_long_history_is_learnt_from(kind):
    step, test = new_step(kind, Rates(dense=0.01), short=10), toy.rows(0, 500, history=(30, 41))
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
