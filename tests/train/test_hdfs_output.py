import json

import numpy as np
import pytest

from light import job as jobs
from light.cli.train import main
from light.data.stores import paths
from light.errors import InputError
from light.export.manifest import Manifest
from light.train import load, output
from testbed import hdfs
from tests.stored.runs import scores_of


@pytest.fixture(scope="module")
def root(tmp_path_factory, jdk):
    settings = hdfs.write_settings(tmp_path_factory.mktemp("conf"), {"dfs.replication": 1})
    with (
        hdfs.Cluster(tmp_path_factory.mktemp("hdfs")) as cluster,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("HADOOP_CONF_DIR", str(settings))
        yield f"{cluster.url}/runs"


def names(folder):
    return sorted(paths.children(folder))


def test_a_run_on_hdfs_resumes_past_damage_and_can_be_built_on(root, small_job, tmp_path, capsys):
    run, job = f"{root}/first", tmp_path / "job.yaml"
    job.write_text(jobs.dump(small_job(rows=600)))
    main([str(job), "--output", run])
    assert names(run) == [
        ".lock",
        "checkpoints",
        "job.yaml",
        "metrics.json",
        "model",
        "tensorboard",
    ]
    assert all(paths.read_bytes(f"{run}/tensorboard/{n}") for n in names(f"{run}/tensorboard"))
    assert names(f"{run}/tensorboard")

    paths.remove(f"{run}/checkpoints/2/variables.index")
    main([str(job), "--output", run, "--epochs", "3"])
    assert f"{run}/checkpoints/2 is damaged" in capsys.readouterr().out
    assert names(f"{run}/checkpoints") == ["2", "2.damaged", "3"]
    metrics = json.loads(paths.read_bytes(f"{run}/metrics.json"))
    assert (metrics["examples"], metrics["model"]) == (1800, "model/2")
    with paths.on_disk(f"{run}/model/2") as export:
        assert Manifest.read(export).epoch == 3
        assert (export / "variables/variables.index").exists()
        exported = scores_of(export, tmp_path / "train")
    np.testing.assert_allclose(load(run).score(tmp_path / "train"), exported, atol=1e-5)

    flags = ["--data", tmp_path / "train", "--init-from", run, "--output", tmp_path / "next"]
    main([*map(str, flags), "--epochs", "1"])
    assert f"Starting from the weights of {run}" in capsys.readouterr().out


def test_a_second_run_is_refused_but_a_dead_one_is_no_obstacle(root, monkeypatch):
    run = f"{root}/locked"
    with output.locked(run), pytest.raises(InputError, match="Another run"), output.locked(run):
        pass
    monkeypatch.setattr(output, "LEASE_SECONDS", 0.5)
    paths.make_folder(f"{run}/.lock/dead")
    with output.locked(run):
        assert "dead" not in names(f"{run}/.lock")
    assert not names(f"{run}/.lock")
