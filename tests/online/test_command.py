import json
import signal
import subprocess
import sys
import time

import pyarrow.parquet as pq
import pytest

from light import job as jobs
from light.cli.train import main
from light.data.stores import filesystem, paths
from testbed import hdfs
from tests.data.stores.conftest import s3_folder  # noqa: F401
from tests.online.test_growing import text


def test_each_row_is_learnt_once_across_sigkill_and_sigterm(site, tmp_path):
    job = site.job(train={"checkpoint_seconds": 0.05}, follow={"poll_seconds": 0.05})
    (tmp_path / "job.yaml").write_text(jobs.dump(job))
    command = [sys.executable, "-m", "light.train", tmp_path / "job.yaml", "--follow"]

    def run_until(reached, number):
        with subprocess.Popen([*command, "--output", site.output]) as process:
            try:
                while not ((site.output / "metrics.json").exists() and reached(site.metrics())):
                    assert process.poll() is None
                    time.sleep(0.01)
            finally:
                process.send_signal(number)
        return process.returncode

    for name in "abc":
        site.deliver(name, site.rows(10_000))
    run_until(lambda metrics: metrics["examples"] > 10_000, signal.SIGKILL)
    assert run_until(lambda metrics: "model" in metrics, signal.SIGTERM) == 128 + signal.SIGTERM
    metrics = site.metrics()
    assert (metrics["examples"], metrics["files_learnt"], site.versions()) == (30_000, 3, [1])
    assert metrics["auc"] > 0.8


@pytest.mark.parametrize(
    ("flags", "message"),
    [([], "needs a log"), (["--data", "x", "--label", "y", "--workers", "2"], "on one worker")],
)
def test_refusals(flags, message, tmp_path, capsys):
    with pytest.raises(SystemExit):
        main(["--follow", "--output", str(tmp_path), *flags])
    assert message in capsys.readouterr().err


def test_log_and_output_on_hdfs(site, tmp_path, jdk):
    (tmp_path / "hdfs").mkdir()
    with hdfs.Cluster(tmp_path / "hdfs") as cluster:
        files, output = filesystem(cluster.url)[0], f"{cluster.url}/out"
        sections = {
            "data": {"train": f"{cluster.url}/log/*/part-*"},
            "follow": {"success_marker": True},
        }

        def write(hour, rows):
            files.create_dir(f"/log/{hour}")
            with files.open_output_stream(f"/log/{hour}/part-0") as stream:
                pq.write_table(rows, stream)

        def finish(hour):
            files.open_output_stream(f"/log/{hour}/_SUCCESS").close()

        with site.follower(output, **sections) as run:
            run.poll()
            write(0, site.rows(600))
            run.poll()
            assert run.progress.learnt == 0
            finish(0)
            run.poll()
        with site.follower(output, **sections) as run:
            for hour, slope in ((1, 2), (2, -2), (3, 2)):
                write(hour, site.rows(slope=slope))
                finish(hour)
                run.poll()
        metrics = json.loads(paths.read_bytes(f"{output}/metrics.json"))
        assert (metrics["examples"], metrics["files_set_aside"]) == (4600, 1)
        assert metrics["model"] == "model/2"

        with site.follower(tmp_path / "out", data={"train": f"{cluster.url}/text"}) as run:
            files.create_dir("/text/old")
            data = text(site.rows(3001))
            for opener, part in (
                (files.open_output_stream, data[:20_000]),
                (files.open_append_stream, data[20_000:]),
            ):
                with opener("/text/old/a.csv") as stream:
                    stream.write(part)
                run.poll()
            files.move("/text/old", "/text/new")
            site.settle(run)
            assert (run.state.examples, run.progress.learnt) == (3001, 1)


def test_objects_that_are_replaced_or_copied_on_s3(site, s3_folder, no_exports):  # noqa: F811
    first, more = text(site.rows(701)), text(site.rows(301), header=False)
    with site.follower(data={"train": f"{s3_folder.url}/followed"}) as run:
        for name, data, examples in (
            ("a.csv", first, 701),
            ("a.csv", first + more, 1002),
            ("copies/a.csv", first + more, 1002),
            ("a.csv", text(site.rows(499)), 1501),
        ):
            s3_folder.write(f"followed/{name}", data)
            run.poll()
            assert run.state.examples == examples
