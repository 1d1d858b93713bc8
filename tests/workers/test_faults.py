import json
import os
import signal
import subprocess

import numpy as np
import psutil
import pyarrow.parquet as pq

from light import job as jobs
from tests.workers import runs


def workers_of(launcher):
    children = psutil.Process(launcher.pid).children()
    return sorted(children, key=lambda child: child.environ()["HOROVOD_RANK"])


def test_two_workers_train_and_report_as_one(unbroken):
    metrics = json.loads((unbroken.output / "metrics.json").read_text())
    assert (metrics["workers"], metrics["examples"], metrics["rows"]) == (
        2,
        3 * runs.ROWS,
        runs.ROWS,
    )
    assert unbroken.printed.count("Epoch 1/3") == unbroken.printed.count("Exported") == 1


def test_a_run_that_meets_every_fault_ends_as_an_unbroken_one(unbroken, spawn, tmp_path):
    output = tmp_path / "out"
    command = runs.train_command(unbroken.job, output, "--workers", 2, "--restarts", 2)

    def after_more_steps(launcher):
        steps = runs.saved_steps(output)
        runs.wait_until(lambda: runs.saved_steps(output) > steps or launcher.poll() is not None)
        assert launcher.poll() is None, launcher.printed()
        return workers_of(launcher)

    launcher = spawn(command, env=os.environ | {"LIGHT_WORKER_TIMEOUT": "8"})
    first = after_more_steps(launcher)
    sockets = [s for p in [psutil.Process(launcher.pid), *first] for s in p.net_connections()]
    assert {socket.laddr.ip for socket in sockets} == {"127.0.0.1"}
    first[1].kill()
    runs.wait_until(lambda: "Restart 1 of 2" in launcher.printed())
    assert "rank 1 was killed by SIGKILL" in launcher.printed()

    second = after_more_steps(launcher)
    second[0].suspend()
    runs.wait_until(lambda: "Restart 2 of 2" in launcher.printed(), 60)
    assert "error: rank 0 on" in launcher.printed().partition("Restart 1")[2]
    assert "is frozen" in launcher.printed()

    third = after_more_steps(launcher)
    launcher.terminate()
    assert launcher.wait() == 128 + signal.SIGTERM
    assert f"saved step {runs.saved_steps(output)}." in launcher.printed()
    assert "Traceback" not in launcher.printed()
    assert all(map(runs.is_gone, first + second + third))

    subprocess.run(command, check=True)
    np.testing.assert_equal(runs.exported_weights(output), unbroken.weights)


def test_one_workers_bad_row_ends_all_with_one_message(spawn, tmp_path):
    job = runs.write_job(tmp_path, "coarse")
    job.write_text(jobs.dump(jobs.load(job, {"data": {"eval": None}})))
    log = pq.read_table(tmp_path / "part-2")
    seen = log["seen"].to_pylist()
    seen[100] = [5]  # unlike the other rows of its request
    pq.write_table(log.drop_columns("seen").append_column("seen", [seen]), tmp_path / "part-2")
    launcher = spawn(runs.train_command(job, tmp_path / "out", "--workers", 2, "--restarts", 1))
    assert launcher.wait() == 1
    [line] = launcher.printed().splitlines()
    assert line.startswith("error: rank 1 on")
    assert "part-2" in line
