import functools
import re
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

from light.errors import InputError
from light.models import ClickModel
from light.ops.forms import stock_forms
from light.train.step import Step
from tests.models import toy

KINDS = ["pcdf", "din", "sim", "eta", "coarse"]
ROWS = toy.rows(0)


@functools.cache
def random_model(kind):
    keras.utils.set_random_seed(0)
    model = ClickModel(toy.architecture(kind, hidden=(32, 32)))
    model.encoder.table.assign(keras.random.normal(model.encoder.table.shape))
    return model


def only(*groups):
    return {f.name: ROWS.features[f.name] for f in toy.FEATURES if f.group in groups}


def one_ad(request, row):
    at = {f.name: row if f.group in ("ad", "bias") else request for f in toy.FEATURES}
    return {name: column[at[name] : at[name] + 1] for name, column in ROWS.features.items()}


@pytest.mark.parametrize("kind", KINDS)
def test_the_stages_chained_in_stock_ops_equal_the_fused_whole(kind):
    model = random_model(kind)
    with stock_forms():
        state = model.pre(only("user", "history"))
        hidden, _ = model.mid(only("user", "context", "ad", "history"), ROWS.splits, state)
        chained = model.post(only("organic"), ROWS.splits, state, hidden)
    np.testing.assert_allclose(chained, model(ROWS.features, ROWS.splits), atol=1e-4)
    assert state.shape == (16, 4 + 256 // 8, 8) if kind == "pcdf" else state is None


@pytest.mark.parametrize("kind", KINDS)
def test_a_score_depends_on_neither_other_ads_nor_the_batch(kind):
    model, splits = random_model(kind), ROWS.splits.numpy()
    together = model(ROWS.features, ROWS.splits).numpy()
    for request in (0, 7, 15):
        row = splits[request + 1] - 1
        np.testing.assert_allclose(model(one_ad(request, row)), [together[row]], atol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_sees_as_far_back_as_it_should(kind):
    def score(distance):
        genres = np.ones(50, np.int64)
        genres[-distance:][:1] = 2 if distance else 1
        same = {"seen_item": genres, "seen_genre": genres, "seen_stars": np.ones(50, np.float32)}
        changed = {name: tf.RaggedTensor.from_tensor(column[None]) for name, column in same.items()}
        ad = dict.fromkeys(["item", "genre"], tf.constant([2], tf.int64))
        return float(random_model(kind)(one_ad(0, 0) | changed | ad)[0])

    short, long, beyond = (score(distance) != score(0) for distance in (5, 40, 41))
    assert (short, long, beyond) == (True, kind in ("pcdf", "sim", "eta"), False)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [{"history": (0, 1)}, {"ads": (1, 2)}, {"ads": (5000, 5001)}])
def test_empty_histories_and_tiny_and_huge_requests_train(kind, shape, form):
    rows = toy.rows(1, requests=1, **shape)
    gradients = Step(random_model(kind), form=form).gradients(rows)
    values = [gradients.loss, *gradients.dense, gradients.tables[0].merged(form)[1]]
    assert all(np.isfinite(value).all() for value in values)


@pytest.mark.parametrize(
    "names",
    [["price"], ["user"], ["item"], ["hour", "slot"], ["seen_stars"], ["genre", "organic_genre"]],
)
@pytest.mark.parametrize("kind", ["pcdf", "coarse"])
def test_groups_that_a_log_lacks_are_simply_absent(kind, names):
    features = tuple(feature for feature in toy.FEATURES if feature.name in names)
    step = Step(ClickModel(toy.architecture(kind, features=features)))
    assert step.train(ROWS) > step.train(ROWS)
    assert step.model.call(ROWS.features, ROWS.splits).shape == ROWS.labels.shape


def test_an_id_that_training_never_met_scores_as_a_missing_one():
    step = Step(ClickModel(toy.architecture()))
    step.train(ROWS)
    unseen, seen = (set(range(50)) - set(ROWS.features["user"].numpy())).pop(), range(50)

    def score(user):
        return float(step.model(one_ad(0, 0) | {"user": tf.constant([user], tf.int64)})[0])

    assert score(unseen) == score(-1)
    assert any(score(user) != score(-1) for user in seen)


def test_a_model_survives_saving_with_a_layer_of_the_users(tmp_path):
    layers = {"pre": keras.layers.Dense(8), "post": keras.layers.Dense(3)}
    model = ClickModel(toy.architecture(), **layers)
    model.adapt([ROWS.features], click_rate=0.2)
    Step(model).train(ROWS)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded.architecture == model.architecture
    scores = [each(ROWS.features, ROWS.splits) for each in (loaded, model)]
    np.testing.assert_array_equal(*scores)


def test_keras_may_neither_fit_nor_save_a_keyed_table(tmp_path):
    model = ClickModel(toy.architecture(features=toy.KEYED))
    with pytest.raises(InputError, match="keyed table"):
        model(ROWS.features, ROWS.splits, training=True)
    with pytest.raises(InputError, match="keyed table"):
        model.save_weights(tmp_path / "model.weights.h5")


def test_the_names_that_checkpoints_rely_on():
    names = ClickModel(toy.architecture(), mid=keras.layers.Dense(3)).named_variables()
    layers = {name.rpartition("/")[0] for name in names}
    expected = """encoder encoder/{context,ad,history}_scaler encoder/history_numbers
    pre/transformer/{asking,key,value,value_mix,widen,narrow} pre/pool/query mid/{latest,long}/query
    mid/tower/{shared,layer_0,layer_1} post/{organic,long}/query post/tower/layer_0 own/mid
    {mid,post}_head bias bias/tower/layer_0 bias/head"""
    words = [re.fullmatch(r"([^{]*)\{?([^}]*)\}?(.*)", word).groups() for word in expected.split()]
    assert layers == {"", *(a + b + c for a, choices, c in words for b in choices.split(","))}


def test_what_a_kind_needs_is_named():
    with pytest.raises(InputError, match=r"model\.category, one of: item, genre"):
        ClickModel(toy.architecture("sim", category=None))
    with pytest.raises(InputError, match="history column `like` an ad column"):
        ClickModel(toy.architecture("eta", features=toy.FEATURES[:2] + toy.FEATURES[-2:-1]))
    with pytest.raises(InputError, match='needs the "pcdf" model'):
        ClickModel(toy.architecture("din"), pre=keras.layers.Dense(8))


def test_the_documented_layers_train_and_export(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "models.md").read_text()
    section = page.partition("## Your own layers")[2]
    job, example = (
        re.search(f"```{kind}\n(.*?)```", section, re.S)[1] for kind in ("yaml", "python")
    )
    from light.train import simulate

    simulate(tmp_path, train=600, eval=100)
    (tmp_path / "job.yaml").write_text(job)
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(example, names)
    assert names["metrics"]["auc"] > 0.5
    assert names["layers"]["mid"].gate.bias.numpy().any()
    exported = (tmp_path / "runs/gated/model/1/saved_model.pb").read_bytes()
    assert b"gate" in exported and b"LightDense" not in exported
