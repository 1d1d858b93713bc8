import keras
import numpy as np
import pytest
import tensorflow as tf

from light.models import (
    Embedding,
    NumberScaler,
    Projection,
    TargetAttention,
    Tower,
    TransformerBlock,
)

RANDOM = np.random.default_rng(0)
X, Y = (tf.constant(RANDOM.normal(size=(5, width)), tf.float32) for width in (6, 3))
SPLITS = tf.constant([0, 2, 5], tf.int64)


def softmax_attention(queries, keys, values):
    weights = np.exp(queries @ keys.T / np.sqrt(keys.shape[1]))
    return weights / weights.sum(1, keepdims=True) @ values


def affine(projection, x, onto=None):
    kernel = np.concatenate([kernel.numpy() for kernel in projection.kernels])
    return np.asarray(x) @ kernel + (projection.bias.numpy() if onto is None else onto)


def test_embedding_gives_zeros_and_a_mask_for_missing_ids(form):
    layer = Embedding(4, 3)
    table, ids = layer.embeddings.numpy(), tf.constant([[3, -1], [0, 1]])
    np.testing.assert_array_equal(layer(ids), [[table[3], np.zeros(3)], table[:2]])
    np.testing.assert_array_equal(layer.compute_mask(ids), [[True, False], [True, True]])
    ragged = layer(tf.ragged.constant([[2], [], [1, 0]]))
    assert ragged.row_lengths().numpy().tolist() == [1, 0, 2]
    np.testing.assert_array_equal(ragged.values, table[[2, 1, 0]])


def test_embedding_pools_over_the_ids_that_are_there(form):
    layer = Embedding(4, 3, pool=True)
    table = layer.embeddings.numpy()
    expected = [table[[1, 3]].mean(0), np.zeros(3)]
    for ids in (tf.constant([[1, -1, 3], [-1, -1, -1]]), tf.ragged.constant([[1, 3], []])):
        np.testing.assert_allclose(layer(ids), expected, atol=1e-7)


def test_embedding_trains_under_keras_fit_and_exports_as_stock_ops(tmp_path):
    keras.utils.set_random_seed(0)
    layers = [Embedding(6, 4), keras.layers.GlobalAveragePooling1D(), keras.layers.Dense(1)]
    model = keras.Sequential([keras.Input([2], dtype="int64"), *layers])
    model.compile(keras.optimizers.Adam(0.1), "mse")
    ids, labels = np.array([[0, -1], [1, -1]] * 4), np.array([0.0, 1.0] * 4)
    last_row = layers[0].embeddings.numpy()[-1]
    model.fit(ids.repeat(10, 0), labels.repeat(10), batch_size=1, verbose=0)
    np.testing.assert_allclose(model(ids)[:, 0], labels, atol=0.1)
    np.testing.assert_array_equal(layers[0].embeddings.numpy()[-1], last_row)

    model.export(tmp_path, verbose=False)
    assert b"LightLookup" not in (tmp_path / "saved_model.pb").read_bytes()
    exported = tf.saved_model.load(tmp_path)
    np.testing.assert_allclose(exported.serve(ids), model(ids), atol=1e-6)


@pytest.mark.parametrize(
    "column",
    [
        RANDOM.lognormal(0, 4, 2000),
        RANDOM.lognormal(-20, 2, 2000),
        RANDOM.standard_cauchy(2000) * 1e9,
        RANDOM.integers(1900, 2030, 2000),
        -RANDOM.exponential(size=2000),
    ],
)
def test_scaler_spreads_any_column_evenly_and_keeps_its_order(column):
    column = np.sort(column).astype(np.float32)[:, None]
    scaler = NumberScaler(1)
    scaler.adapt(column)
    scaled = scaler(column).numpy()[:, 0]
    assert abs(scaled.mean()) < 0.02 and abs(scaled.std() - 1) < 0.05
    assert np.subtract(*np.quantile(scaled, [0.75, 0.25])) > 0.5
    assert np.diff(scaled).min() > -1e-4


def test_scaler_flags_missing_values_and_survives_useless_columns():
    scaler = NumberScaler(3)
    scaler.adapt(np.array([[np.nan, 7, 1], [np.nan, 7, np.inf], [np.nan, 7, 3]]))
    scaled = scaler(tf.constant([[np.nan, 7, np.inf], [1e38, np.nan, -np.inf]]))
    np.testing.assert_allclose(scaled, [[0, 0, 6, 1, 0, 0], [6, 0, -6, 0, 1, 0]], atol=1e-6)


def test_projection_is_a_dense_layer_over_the_joined_parts():
    layer = Projection(4, relu=True)
    outputs = layer([X, Y])
    np.testing.assert_allclose(outputs, affine(layer, np.c_[X, Y]).clip(0), atol=1e-5)


def test_tower_treats_request_parts_as_if_each_row_had_them():
    tower, requests = Tower([7, 2]), tf.constant([0, 0, 1, 4, 4])
    outputs = tower([X], [Y], requests)
    first = affine(tower.first, X, onto=affine(tower.shared, tf.gather(Y, requests))).clip(0)
    np.testing.assert_allclose(outputs, affine(tower.rest[0], first).clip(0), atol=1e-5)


def test_target_attention_sees_only_its_own_memory():
    layer = TargetAttention(heads=2)
    outputs = layer([Y], X, SPLITS, tf.constant([0, 4, 5], tf.int64))
    queries, memory = affine(layer.query, Y).reshape(5, 2, 6), X.numpy()
    expected = [softmax_attention(row, memory[:4], memory[:4]) for row in queries[:2]]
    np.testing.assert_allclose(outputs[:2], expected, atol=1e-5)
    np.testing.assert_allclose(outputs[2:], np.broadcast_to(memory[4], (3, 2, 6)), atol=1e-5)


def test_transformer_block_follows_its_formula_within_a_segment():
    block = TransformerBlock(heads=2)
    outputs, x = block(X, SPLITS), X.numpy()[2:]
    heads = (np.split(affine(layer, x), 2, 1) for layer in (block.query, block.key, block.value))
    x = affine(block.mix, np.hstack(list(map(softmax_attention, *heads))), onto=x)
    x = affine(block.narrow, affine(block.widen, x).clip(0), onto=x)
    np.testing.assert_allclose(outputs[2:], x, atol=1e-5)


@pytest.mark.parametrize(
    ("make", "arguments", "shape"),
    [
        (lambda: Embedding(9, 4), (tf.constant([[1, -1, 8]]),), (1, 3, 4)),
        (lambda: Embedding(9, 4, pool=True), (tf.constant([[1, -1, 8]]),), (1, 4)),
        (lambda: NumberScaler(6), (X,), (5, 12)),
        (lambda: Projection(3, relu=True, residual=True), ([X, X], Y), (5, 3)),
        (lambda: Tower([8, 4]), ([X], [Y], tf.range(5)), (5, 4)),
        (lambda: TargetAttention(3), ([Y], X, SPLITS, SPLITS), (5, 3, 6)),
        (lambda: TransformerBlock(4), (X, SPLITS), (5, 6)),
    ],
)
def test_a_layer_has_its_shape_and_survives_saving(tmp_path, make, arguments, shape):
    inputs = keras.tree.map_structure(lambda x: keras.Input(x.shape[1:], dtype=x.dtype), arguments)
    layer = make()
    model = keras.Model(keras.tree.flatten(inputs), layer(*inputs))
    assert model.output.shape == (None, *shape[1:])
    model.set_weights([weight + RANDOM.random(weight.shape) for weight in model.get_weights()])
    model.save(tmp_path / "layer.keras")
    loaded = keras.saving.load_model(tmp_path / "layer.keras").layers[-1]
    assert layer(*arguments).shape == shape
    np.testing.assert_array_equal(loaded(*arguments), layer(*arguments))
