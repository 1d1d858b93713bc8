"""What each format version stored still opens whole.

An archive holds a small run on simulated rows, 40 of those rows, and the scores that the release
which wrote it gave them. Never write one again: add one for a new format.
"""

import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from light import job as jobs
from light.export.skew import request_inputs
from light.logs import batching
from light.logs.scoring import batch_scorer
from light.predict import predict
from light.serve.options import Options
from light.serve.refusals import Deadline
from light.serve.stages import Stages
from light.train.checkpoints import Checkpoints
from light.train.defaults import with_keys_of
from light.train.trainer import Trainer


@pytest.fixture(scope="module", params=["format-1"])
def stored(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    shutil.unpack_archive(Path(__file__).with_name(f"{request.param}.tar.xz"), folder)
    return folder


def assert_as_stored(scores, stored):
    np.testing.assert_allclose(scores, pq.read_table(stored / "scores.parquet")["score"], atol=1e-5)


def test_the_job_file_and_the_checkpoint(stored):
    job = jobs.load(stored / "run/job.yaml")
    [(_, state)] = Checkpoints(stored / "run/checkpoints").states()
    assert (state.job, state.examples) == (with_keys_of(job, state.job), 1600)
    trainer = Trainer(job, init_from=stored / "run")
    trainer.inherit()
    step = trainer.step
    assert step.optimizer.steps == state.steps
    specs = batching.feature_specs(job, batching.scored_features(job))
    [batch] = batching.read(job, [str(stored / "rows.parquet")], specs, batch_size=40)
    with step.averaged():
        assert_as_stored(batch_scorer(job, step.model)(*batching.to_rows(job, batch)[:2]), stored)


def test_the_export_in_predict(stored, tmp_path):
    predict(stored / "run/model", stored / "rows.parquet", tmp_path / "scores")
    assert_as_stored(pq.read_table(tmp_path / "scores")["score"], stored)


def test_the_export_in_the_server(stored):
    stages = Stages(stored / "run/model/1", Options(stored / "run/model"))
    rows = pq.read_table(stored / "rows.parquet")
    answers = [
        stages.run("serving_default", inputs, Deadline.after(60))
        for inputs in request_inputs(stages.manifest, rows, range(0, 41, 4))
    ]
    assert_as_stored(np.concatenate([answer["score"] for answer in answers]), stored)
