import http.client
import json
import socket
import subprocess
import sys
from collections import Counter

import psutil
import pytest

from light.cli.serve import main
from tests.serve.servers import Server, eventually, message, prepared, request

PREDICT = "/v1/models/light:predict"


def test_overload_is_shed_and_sigterm_drains(exports, expected):
    """Requests are held up by a Redis that never answers."""
    inputs = request() | {"cache_key": "k"}
    with socket.create_server(("127.0.0.1", 0)) as silent:
        flags = ["--redis", f"redis://127.0.0.1:{silent.getsockname()[1]}", "--redis-timeout", 4]
        with Server(exports, "--max-requests", 2, *flags) as server:
            body = json.dumps({"inputs": request()}, default=lambda values: values.tolist())
            slow = http.client.HTTPConnection(server.url.removeprefix("http://"))
            slow.request("POST", PREDICT, body[:10], {"Content-Length": len(body)})
            calls = []

            def is_full():
                key = {"cache_key": str(len(calls))}
                calls.append(server.stub.Predict.future(message("rank", inputs | key)))
                return server.curl(PREDICT, {"inputs": request()})[0] == 429

            eventually(is_full)
            shed = server.stub.Predict.future(message("rank", inputs))
            assert shed.code().name == "RESOURCE_EXHAUSTED"

            server.process.terminate()
            for call in calls:
                if call.code().name != "RESOURCE_EXHAUSTED":
                    assert call.result().outputs["score"].float_val[:] == expected(inputs)
            assert Counter(call.code().name for call in calls)["OK"] >= 2
            slow.send(body[10:].encode())
            assert json.load(slow.getresponse())["outputs"] == expected(inputs)
            assert server.process.wait(60) == 0


def test_memory_stays_flat_whatever_the_shapes(exports):
    with Server(exports, "--cache-size", 100) as server:
        sizes = []
        for seed in range(1200):
            inputs = request(seed % 397, seed % 101, seed)
            server.predict("prepare", prepared(inputs))
            server.predict("rank", inputs | {"cache_key": "k"})
            sizes.append(psutil.Process(server.process.pid).memory_info().rss)
        assert sizes[-1] - sizes[400] < 8 << 20


def test_help_needs_no_tensorflow():
    script = (
        "import sys; sys.modules['tensorflow'] = None; from light.cli.serve import main; main()"
    )
    assert b"--rollback" in subprocess.check_output([sys.executable, "-c", script, "--help"])


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (["absent"], "There is no folder"),
        (["model/1"], "is one version"),
        (["model/1/assets"], "has no complete version"),
        ([".", "--rollback"], "no earlier version"),
        (["model", "--role", "front"], "--replicas"),
        (["model", "--poll", "0"], "0 is not a number of seconds"),
    ],
)
def test_a_mistake_in_the_command_is_named(folder, capsys, arguments, error):
    with pytest.raises(SystemExit):
        main([str(folder.parent / arguments[0]), *arguments[1:]])
    assert error in capsys.readouterr().err


def test_a_port_in_use_is_an_error(exports, server):
    command = [sys.executable, "-m", "light.serve", exports, "--rest-port", "0"]
    command += ["--port", server.address.split(":")[1]]
    run = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (run.returncode, "Traceback" in run.stderr) == (1, False)
    assert f"Cannot listen on {server.address}" in run.stderr
