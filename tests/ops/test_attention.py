import numpy as np
import pytest
import tensorflow as tf
from hypothesis import example, given
from hypothesis import strategies as st

from light.ops.attention import attention
from light.ops.forms import FUSED, STOCK

LENGTHS = st.sampled_from([0, 1, 2, 7, 16, 17, 33, 50, 64, 65, 130])


def splits(lengths):
    return tf.constant(np.cumsum([0, *lengths]))


def with_gradients(inputs, query_splits, key_splits, upstream, form):
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        outputs = attention(*inputs, query_splits, key_splits, form)
    return [outputs, *map(tf.convert_to_tensor, tape.gradient(outputs, inputs, upstream))]


@given(
    st.lists(st.tuples(LENGTHS, LENGTHS), min_size=1, max_size=4),
    st.integers(1, 3),
    st.sampled_from([1, 5, 8, 16, 20, 32, 70]),
)
@example([(1024, 1024), (3, 300), (300, 3)], 2, 16)
def test_fused_values_and_gradients_equal_the_stock_ops(lengths, heads, width):
    query_splits, key_splits = (splits(side) for side in zip(*lengths, strict=True))
    random = np.random.default_rng(0)
    *inputs, upstream = (
        tf.constant(random.normal(size=(side[-1], heads, width)), tf.float32)
        for side in (query_splits, key_splits, key_splits, query_splits)
    )
    fused = with_gradients(inputs, query_splits, key_splits, upstream, FUSED)
    stock = with_gradients(inputs, query_splits, key_splits, upstream, STOCK)
    for ours, theirs in zip(fused, stock, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)


def test_a_far_higher_score_takes_all_weight_and_no_keys_give_zero(form):
    keys = np.full((200, 1, 1), -300, np.float32)
    keys[150] = 300
    values = tf.reshape(tf.range(200.0), [200, 1, 1])
    outputs = attention(
        tf.ones([2, 1, 1]), tf.constant(keys), values, splits([1, 1]), splits([200, 0]), form
    )
    np.testing.assert_allclose(outputs[:, 0, 0], [150, 0], rtol=1e-6)


def test_nan_is_not_hidden():
    keys = tf.constant([[[0.0]], [[np.nan]]])
    assert np.isnan(
        attention(tf.ones([1, 1, 1]), keys, tf.ones_like(keys), splits([1]), splits([2]), FUSED)
    )


@pytest.mark.parametrize("bad", [[0, 2, 5], [0, 4, 3], [1, 2, 3], [0, 3]])
def test_splits_that_do_not_fit_are_refused(bad):
    x = tf.ones([3, 1, 4])
    with pytest.raises(tf.errors.InvalidArgumentError, match="splits"):
        attention(x, x, x, splits([1, 2]), tf.constant(bad, tf.int64), FUSED)
