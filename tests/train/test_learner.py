import numpy as np
import pytest
import tensorflow as tf

from light.train import learner


@pytest.mark.parametrize("optimizer, familiar", [("adagrad", 100), ("adam", 0.1)])
def test_forgetting_shrinks_rare_rows_and_never_reads_a_whole_table(
    small_job, fit, monkeypatch, optimizer, familiar
):
    step = fit(small_job(train={"epochs": 1, "optimizer": optimizer})).step
    variables = [*step.optimizer.tables, *step.optimizer.table_state[0]]
    before = [variable.numpy() for variable in variables]
    evidence = before[-1].mean(axis=1, keepdims=True)
    assert 100 < np.count_nonzero(evidence) < len(evidence)

    monkeypatch.setattr(learner, "_CHUNK", 301)
    forget = tf.function(step.forget, autograph=False).get_concrete_function()
    assert "ReadVariableOp" not in {op.type for op in forget.graph.get_operations()}
    step.forget()
    for variable, old in zip(variables, before, strict=True):
        np.testing.assert_allclose(variable, old * evidence / (evidence + familiar), rtol=1e-5)
