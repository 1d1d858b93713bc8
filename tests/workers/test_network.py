import json
import subprocess

import numpy as np
import pytest
from sklearn.metrics import log_loss

import light
from tests.models import networks
from tests.workers import runs


def test_workers_train_and_measure_the_network_that_is_exported(tmp_path):
    """Each scores a shard, so their weights and batch statistics must be the chief's."""
    job, output = runs.write_job(tmp_path, "din", learning_rate=0.01), tmp_path / "out"
    command = runs.train_command(job, output, "--workers", 2, "--layers", networks.__file__)
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    metrics, files = json.loads((output / "metrics.json").read_text()), f"{tmp_path}/part-*"
    batches = light.data.read(files, {"y": light.data.Label()}, 1000, cycle_length=1)
    labels = np.concatenate([batch["y"] for batch in batches])
    scores = light.train.load(output, networks.layers).score(files)
    assert log_loss(labels, scores) == pytest.approx(metrics["log_loss"], rel=1e-4)
    assert metrics["auc"] > 0.7 and metrics["workers"] == 2
