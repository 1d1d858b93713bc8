import numpy as np
import pytest
import tensorflow as tf

from light.tables import HashedTable, RowOptimizer, hashed


def random_table(optimizer, share, rows=1000):
    random = np.random.default_rng(0)
    table, used = (
        HashedTable(tf.Variable(tf.zeros([rows, 2])), {}),
        random.random((rows, 1)) < share,
    )
    table.use(RowOptimizer(optimizer, 0.1, 0.1))
    for variable in table.variables.values():
        variable.assign(200 * random.random((rows, 2), np.float32) * used)
    return table


@pytest.mark.parametrize("optimizer, familiar", [("adagrad", 100), ("adam", 0.1)])
def test_decay_shrinks_rare_rows_and_never_reads_a_whole_table(monkeypatch, optimizer, familiar):
    table = random_table(optimizer, 0.5)
    before = {name: variable.numpy() for name, variable in table.variables.items()}
    evidence = before["squares"].mean(axis=1, keepdims=True)
    monkeypatch.setattr(hashed, "_CHUNK", 301)
    decay = tf.function(table.decay_rare_rows, autograph=False).get_concrete_function()
    assert "ReadVariableOp" not in {op.type for op in decay.graph.get_operations()}
    table.decay_rare_rows()
    for name, old in before.items():
        expected = old * evidence / (evidence + familiar)
        np.testing.assert_allclose(table.variables[name], expected, rtol=1e-5)


def test_the_cap_lowers_only_the_larger_sums():
    table = random_table("adagrad", 0.5)
    before = table.variables["squares"].numpy()
    table.cap_accumulators()
    np.testing.assert_array_equal(table.variables["squares"], np.minimum(before, 100))


@pytest.mark.parametrize("share", [0, 0.2, 0.9])
def test_a_table_comes_back_whole_over_any_other(share):
    table, other = (random_table("adam", each, 2 * hashed._CHUNK + 77) for each in (share, 1))
    with table.snapshot() as chunks:
        other.load(chunks)
    for name, variable in table.variables.items():
        np.testing.assert_array_equal(other.variables[name], variable)
    with table.snapshot() as chunks, pytest.raises(ValueError, match="do not fit"):
        random_table("adam", 0).load(chunks)
