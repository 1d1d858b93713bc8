import json

import pytest

from light import job as jobs
from light.cli.train import main
from light.data.stores.paths import on_disk, place
from light.errors import InputError
from light.export.manifest import Manifest
from light.train import output
from testbed import hdfs


@pytest.fixture(scope="module")
def root(tmp_path_factory, jdk):
    settings = hdfs.write_settings(tmp_path_factory.mktemp("conf"), {"dfs.replication": 1})
    with (
        hdfs.Cluster(tmp_path_factory.mktemp("hdfs")) as cluster,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("HADOOP_CONF_DIR", str(settings))
        yield place(f"{cluster.url}/runs")


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_a_run_on_hdfs_resumes_past_damage_and_can_be_built_on(root, small_job, tmp_path, capsys):
    run, job = root / "first", tmp_path / "job.yaml"
    job.write_text(jobs.dump(small_job(rows=600)))
    main([str(job), "--output", str(run)])
    assert names(run) == [
        ".lock",
        "checkpoints",
        "job.yaml",
        "metrics.json",
        "model",
        "tensorboard",
    ]
    assert all(file.read_bytes() for file in (run / "tensorboard").iterdir())
    assert names(run / "tensorboard")

    (run / "checkpoints/2/variables.index").remove()
    main([str(job), "--output", str(run), "--epochs", "3"])
    assert f"{run}/checkpoints/2 is damaged" in capsys.readouterr().out
    assert names(run / "checkpoints") == ["2", "2.damaged", "3"]
    metrics = json.loads((run / "metrics.json").read_bytes())
    assert (metrics["examples"], metrics["model"]) == (1800, "model/2")
    with on_disk(run / "model/2") as export:
        assert Manifest.read(export).epoch == 3
        assert (export / "variables/variables.index").exists()

    flags = ["--data", tmp_path / "train", "--init-from", run, "--output", tmp_path / "next"]
    main([*map(str, flags), "--epochs", "1"])
    assert f"Starting from the weights of {run}" in capsys.readouterr().out


def test_a_second_run_is_refused_but_a_dead_one_is_no_obstacle(root, monkeypatch):
    run = root / "locked"
    with output.locked(run), pytest.raises(InputError, match="Another run"), output.locked(run):
        pass
    monkeypatch.setattr(output, "LEASE_SECONDS", 0.5)
    (run / ".lock/dead").mkdir()
    with output.locked(run):
        assert "dead" not in names(run / ".lock")
    assert not names(run / ".lock")
