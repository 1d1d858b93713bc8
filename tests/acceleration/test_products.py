import numpy as np
import pytest
import tensorflow as tf

from light.acceleration.products import fuse_products


@pytest.mark.parametrize("seed", range(4))
def test_broadcasts_products_and_sums_equal_stock(seed):
    random, cases = np.random.default_rng(seed), []
    for _ in range(40):
        whole = [37, *random.choice([1, 3, 8, 21], random.integers(1, 4)), random.choice([5, 35])]
        shapes = [[size if random.random() < 0.7 else 1 for size in whole] for _ in range(2)]
        left, right = random.normal(size=shapes[0]), random.normal(size=shapes[1][seed % 2 :])
        axes = [axis for axis in range(1 - len(whole), 0) if random.random() < 0.3]
        cases.append((np.float32(left), np.float32(right), whole, axes))

    def results(fused):
        outputs = []
        for number, (left, right, whole, axes) in enumerate(cases):
            spread = tf.broadcast_to(left, whole) if number % 2 else tf.tile(left, [1] * left.ndim)
            values = [spread * right, tf.square(spread), spread, tf.tile(left, [2] * left.ndim)]
            outputs.append(tf.identity(tf.reduce_sum(values[number % 4], axes, number % 3 == 0)))
        if fused:
            ops = fuse_products(*outputs).ops[0].graph.get_operations()
            assert [op.type for op in ops].count("LightProduct") > 10
        return outputs

    for ours, stock in zip(
        tf.function(results, autograph=False)(True), results(False), strict=True
    ):
        np.testing.assert_allclose(ours, stock, rtol=1e-4, atol=2e-3, strict=True)
