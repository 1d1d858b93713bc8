import numpy as np
import pytest
import tensorflow as tf
from hypothesis import example, given
from hypothesis import strategies as st

from light.ops.dense import dense
from light.ops.forms import FUSED, STOCK

SIZES = st.sampled_from([1, 3, 8, 16, 26, 32, 48, 64, 121])


def with_gradients(inputs, relu, upstream, form):
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        outputs = dense(*inputs, relu, form)
    return [outputs, *tape.gradient(outputs, inputs, upstream)]


@given(st.sampled_from([0, 1, 5, 96, 101, 700]), SIZES, SIZES, st.booleans(), st.booleans())
@example(1000, 704, 128, True, True)
def test_fused_values_and_gradients_equal_the_stock_ops(rows, width, units, relu, bias):
    random = np.random.default_rng(0)
    shapes = [(rows, width), (width, units), (units,) if bias else (rows, units), (rows, units)]
    # Small integers keep every sum exact, so no ReLU can tip the other way.
    *inputs, upstream = (tf.constant(random.integers(-3, 4, s), tf.float32) for s in shapes)
    fused = with_gradients(inputs, relu, upstream, FUSED)
    stock = with_gradients(inputs, relu, upstream, STOCK)
    for ours, theirs in zip(fused, stock, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_relu_does_not_hide_nan():
    assert np.isnan(
        dense(tf.constant([[np.nan]]), tf.ones([1, 1]), tf.ones([1]), relu=True, form=FUSED)
    )


def test_shapes_that_do_not_fit_are_refused():
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"addend must have shape \[2,4\]"):
        dense(tf.ones([2, 3]), tf.ones([3, 4]), tf.ones([3, 4]), relu=False, form=FUSED)
