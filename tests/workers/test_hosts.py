"""The same command under each launcher, across network namespaces, gives the same weights."""

import os
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest

from light.workers.heartbeat import LOST
from testbed.hosts import INTERFACE, two_hosts
from tests.workers import runs


@pytest.fixture
def hosts(unavailable):
    try:
        with two_hosts() as hosts:
            yield hosts
    except (FileNotFoundError, subprocess.CalledProcessError) as error:
        unavailable(f"Network namespaces need root and iproute2: {error}")


def test_a_volcano_job_names_a_cut_off_pod_and_resumes(unbroken, hosts, spawn, tmp_path):
    def start_pods():
        """Only rank 0 needs to see the output folder."""
        names = ",".join(host.address for host in hosts)
        job = {"VC_WORKER_HOSTS": names, "VC_WORKER_NUM": "2", "LIGHT_WORKER_TIMEOUT": "8"}
        return [
            spawn(
                host.command(*runs.train_command(unbroken.job, tmp_path / f"out-{rank}")),
                env=os.environ | job | {"VC_TASK_INDEX": str(rank)},
            )
            for rank, host in enumerate(hosts)
        ]

    pods = start_pods()
    runs.wait_until(lambda: runs.saved_steps(tmp_path / "out-0") or pods[0].poll())
    hosts[1].ip("link", "set", INTERFACE, "down")
    assert [pod.wait(60) for pod in pods] == [LOST, LOST], pods[0].printed()
    assert f"rank 1 on {hosts[1].address} is frozen or cut off" in pods[0].printed()

    hosts[1].ip("link", "set", INTERFACE, "up")
    assert [pod.wait() for pod in start_pods()] == [0, 0]
    np.testing.assert_equal(runs.exported_weights(tmp_path / "out-0"), unbroken.weights)
    assert not (tmp_path / "out-1").exists()


def test_mpirun(unbroken, hosts, spawn, tmp_path, unavailable):
    if not shutil.which("mpirun"):
        unavailable("Open MPI is not installed")
    ssh = tmp_path / "remote-shell"
    ssh.write_text(f'#!/bin/sh\nshift\nexec {shlex.join(hosts[1].command("sh", "-c"))} "$*"\n')
    ssh.chmod(0o755)
    mpirun = ["mpirun", "--allow-run-as-root", "--bind-to", "none", "--mca", "plm_rsh_agent", ssh]
    mpirun += ["--mca", "orte_keep_fqdn_hostnames", "1", "--mca", "btl", "tcp,self"]
    mpirun += ["--mca", "mpi_yield_when_idle", "1"]  # it cannot know that the hosts share cores
    mpirun += ["--host", ",".join(host.address for host in hosts), "-np", "2"]
    run = spawn(hosts[0].command(*mpirun, *runs.train_command(unbroken.job, tmp_path / "out")))
    assert run.wait() == 0, run.printed()
    np.testing.assert_equal(runs.exported_weights(tmp_path / "out"), unbroken.weights)


def test_horovodrun(unbroken, hosts, spawn, tmp_path):
    horovodrun = [sys.executable, "-m", "horovod.runner.launch", "--gloo", "-np", "2"]
    run = spawn(hosts[0].command(*horovodrun, *runs.train_command(unbroken.job, tmp_path / "out")))
    assert run.wait() == 0, run.printed()
    np.testing.assert_equal(runs.exported_weights(tmp_path / "out"), unbroken.weights)
