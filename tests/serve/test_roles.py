import shutil
import signal

import grpc
import pytest

from light.export import versions
from tests.serve.servers import Server, eventually, free_port, request, started


def test_a_front_outlives_roll_outs_and_its_replicas(exports, folder, traffic, expected, tmp_path):
    """One replica never polls. The other has a folder of its own, where version 2 is another."""
    for name in ("1", "2"):
        shutil.copytree(exports / "1", tmp_path / "elsewhere" / name)
    ports = free_port(), free_port()
    addresses = [f"127.0.0.1:{port}" for port in ports]
    with started(
        Server(folder, "--role", "front", "--part-size", 10, "--replicas", *addresses),
        Server(folder, "--role", "model", "--port", ports[0], "--poll", 3600),
        Server(tmp_path / "elsewhere", "--role", "model", "--port", ports[1]),
    ) as (front, sound, odd):
        eventually(lambda: front.curl("/health")[0] == 200)
        with traffic(front) as version:
            eventually(lambda: version() == 1)
            shutil.copytree(exports / "2", folder / "2")
            eventually(lambda: version() == 2)
            versions.roll_back(folder)
            eventually(lambda: version() == 1)
            eventually(lambda: odd.metric("light_requests_total", status="OK") > 20)

            faults = front.metric("light_replica_faults_total", replica=addresses[0])
            sound.process.send_signal(signal.SIGSTOP)
            eventually(
                lambda: front.metric("light_replica_faults_total", replica=addresses[0]) > faults
            )
            sound.process.kill()
            inputs = request(45, seed=1)
            assert front.predict("", inputs)["score"] == expected(inputs, 1)

        assert odd.metric("light_requests_total", signature="mid_post_hashed") > 0
        assert odd.metric("light_requests_total", signature="mid_post") == 0
        odd.process.kill()
        with pytest.raises(grpc.RpcError) as caught:
            front.predict("", inputs)
        assert caught.value.code() == grpc.StatusCode.UNAVAILABLE
