import os
import signal
import sys

import psutil
import pytest

from light import workers
from light.cli.train import main
from light.workers import Placement, placement, rendezvous
from light.workers.heartbeat import LOST
from tests.workers import runs


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, Placement()),
        ({"VC_TASK_INDEX": "3"}, Placement()),
        ({"VC_TASK_INDEX": "3", "VC_WORKER_NUM": "8"}, Placement("volcano", 3, 8, 0, 1)),
        (
            {"PMI_RANK": "5", "PMI_SIZE": "8", "MPI_LOCALRANKID": "1", "MPI_LOCALNRANKS": "4"},
            Placement("mpi", 5, 8, 1, 4),
        ),
    ],
)
def test_placement(variables, expected):
    assert placement(variables) == expected


def test_the_roll_call_says_who_is_missing():
    with rendezvous.serving("127.0.0.1") as port:
        assert rendezvous.missing_ranks("127.0.0.1", port, Placement("gloo", 2, 4), 0.1) == [
            0,
            1,
            3,
        ]
        assert rendezvous.missing_ranks("127.0.0.1", port, Placement("gloo", 0, 4), 0.1) == [1, 3]


@pytest.mark.parametrize(
    ("ending", "attempts", "status"), [("kill -9 $$", 3, LOST), ("exit 1", 1, 1)]
)
def test_only_a_lost_worker_is_worth_a_restart(tmp_path, ending, attempts, status):
    script = (
        f"if [ $HOROVOD_RANK = 1 ]; then echo >> {tmp_path}/tries; {ending}; fi; exec sleep 999"
    )
    assert workers.launch(["sh", "-c", script], 2, restarts=2) == status
    assert (tmp_path / "tries").read_text().count("\n") == attempts


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_no_worker_outlives_the_launcher(spawn, number):
    launcher = spawn(
        [sys.executable, "-m", "light.workers", "2", "sh", "-c", "echo; exec sleep 999"]
    )
    runs.wait_until(lambda: launcher.printed() == "\n\n")
    children = psutil.Process(launcher.pid).children()
    if len(os.sched_getaffinity(0)) > 1:
        assert not set(children[0].cpu_affinity()) & set(children[1].cpu_affinity())
    launcher.send_signal(number)
    assert launcher.wait() in (-number, 128 + number)
    runs.wait_until(lambda: all(map(runs.is_gone, children)), 10)


def test_mistakes_show_before_any_worker_starts(capsys, monkeypatch):
    def fails(*flags):
        with pytest.raises(SystemExit):
            main(["--output", "out", *flags])
        return capsys.readouterr().err

    assert '"0" is not a whole number from 1 up' in fails("--workers", "0")
    assert "like 6GiB" in fails("--workers", "2", "--gpu-memory", "40")
    assert "on a disk or on HDFS" in fails("--workers", "2", "--output", "s3://bucket/run")
    monkeypatch.setattr(rendezvous, "find_spec", lambda name: None)
    assert "python -m light.horovod" in fails("--workers", "2")
    monkeypatch.setenv("HOROVOD_RANK", "0")
    monkeypatch.setenv("HOROVOD_SIZE", "4")
    assert "but 4 were started" in fails("--workers", "2")
