import sys
from itertools import zip_longest

import numpy as np
import pytest
import tensorflow as tf

import light
from light import workers
from light.data import REQUEST_SPLITS
from light.logs import batching
from light.train.checkpoints import Checkpoints
from light.train.learner import AVERAGE_EVERY
from tests.weights import all_weights, assert_close
from tests.workers import runs


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Three workers made a whole run here."""
    folder = tmp_path_factory.mktemp("three")
    (folder / "pcdf").mkdir()
    runs.write_job(folder / "pcdf", "pcdf")
    assert workers.launch([sys.executable, "-m", "tests.workers.three_workers", folder], 3) == 0
    return folder


def variables_of(folder, rank):
    return dict(np.load(folder / f"rank-{rank}.npz"))


def state_in(output):
    return next(Checkpoints(output / "checkpoints").states())[1]


def joined(batches):
    """One batch with the rows of several."""
    names = batches[0].keys() - {REQUEST_SPLITS, light.data.POSITION}
    sizes = np.concatenate([np.diff(batch[REQUEST_SPLITS]) for batch in batches])
    columns = {name: tf.concat([batch[name] for batch in batches], 0) for name in names}
    return columns | {REQUEST_SPLITS: tf.constant(np.cumsum([0, *sizes]))}


def test_all_ranks_hold_the_same_bits(folder):
    for rank in (1, 2):
        np.testing.assert_equal(variables_of(folder, rank), variables_of(folder, 0))


def test_three_workers_match_one_on_the_same_global_batches(folder, tmp_path):
    alone = runs.new_loop(folder / "pcdf/job.yaml", tmp_path)
    job, step = alone.job, alone.step
    specs = batching.training_specs(job)
    shards = [
        list(
            batching.read(
                job, job.data.train, specs, batch_size=12, shuffle_buffer=100, shard=(i, 3)
            )
        )
        for i in range(3)
    ]
    assert max(map(len, shards)) > 3 * min(map(len, shards))
    train = tf.function(step.train, autograph=False, reduce_retracing=True)
    for number, batches in enumerate(zip_longest(*shards), 1):
        train(batching.to_rows(job, joined([batch for batch in batches if batch])))
        if number % AVERAGE_EVERY == 0:
            step.average()
    step.average()
    step.swap()
    assert_close(variables_of(folder, 0), all_weights(step), rtol=1e-3, atol=1e-4)

    state, expected = state_in(folder / "whole"), alone.evaluator.measure(job.data.eval, False)
    assert (state.examples, state.epochs[0].eval.rows) == (runs.ROWS, runs.ROWS)
    assert state.epochs[0].eval.log_loss == pytest.approx(expected.log_loss, rel=1e-4)
    assert state.epochs[0].eval.auc == pytest.approx(expected.auc, abs=1e-4)


def test_only_the_rows_that_were_used_travel(folder):
    state = state_in(folder / "whole")
    table_bytes = runs.BUCKETS * 4 * 4
    assert 0 < state.communication_bytes / state.steps < table_bytes / 100
    assert 0 < state.communication_seconds < state.seconds
