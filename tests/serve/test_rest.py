import base64
import gzip
import json

import numpy as np
import pytest

from tests.serve.servers import prepared, request

PREDICT = "/v1/models/light:predict"


def test_inputs_by_column(server, expected):
    inputs = request(30)
    inputs["price"][0] = np.nan
    status, answer = server.curl("/v1/models/light/versions/2:predict", {"inputs": inputs})
    assert status == 200
    assert answer["outputs"] == expected(inputs)

    encoded = [{"b64": base64.b64encode(item.encode()).decode()} for item in inputs["item"]]
    body = {"signature_name": "rank", "inputs": inputs | {"cache_key": "k", "item": encoded}}
    outputs = server.curl(PREDICT, body)[1]["outputs"]
    assert outputs["score"] == expected(inputs)
    assert outputs["order"] == np.argsort(-np.array(outputs["score"]), kind="stable").tolist()


def test_prepare_over_rest_serves_rank_over_grpc(server):
    inputs, before = request(seed=21), server.metric("light_stage_seconds_count", stage="pre")
    body = {"signature_name": "prepare", "inputs": prepared(inputs)}
    assert server.curl(PREDICT, body) == (200, {"outputs": {}})
    server.predict("rank", inputs | {"cache_key": "k"})
    assert server.metric("light_stage_seconds_count", stage="pre") == before + 1


def test_instances_are_candidates_or_whole_requests(server, expected):
    inputs = request()
    shared = {name: inputs[name] for name in ("user", "hour", "seen", "dwell", "organic")}
    tags = np.split(inputs["tags"], np.cumsum(inputs["tags_lengths"]))
    rows = [
        shared | {"item": inputs["item"][row], "price": inputs["price"][row], "tags": tags[row]}
        for row in range(7)
    ]
    assert server.curl(PREDICT, {"instances": rows})[1]["predictions"] == expected(inputs)
    rows[3]["user"] += 1
    assert '"user" must be the same' in server.curl(PREDICT, {"instances": rows})[1]["error"]

    whole = [request(3, seed=1), request(0, seed=2)]
    predictions = server.curl(PREDICT, {"instances": whole})[1]["predictions"]
    assert predictions == [expected(each) for each in whole]


def test_status_metadata_health_and_metrics(server):
    available = {"state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
    status = {"model_version_status": [{"version": "2", **available}]}
    assert server.curl("/v1/models/light") == server.curl("/v1/models/light/versions/2")
    assert server.curl("/v1/models/light") == (200, status)
    metadata = server.curl("/v1/models/light/metadata")[1]
    price = metadata["metadata"]["signature_def"]["signature_def"]["rank"]["inputs"]["price"]
    assert (price["dtype"], price["tensor_shape"]["dim"][0]["size"]) == ("DT_FLOAT", "-1")
    assert server.curl("/health") == (200, {"ready": True})
    assert server.metric("light_model_version") == 2
    for path in ("/v1/models/other", "/v1/models/light/versions/9", "/nothing"):
        status, answer = server.curl(path)
        assert (status, list(answer)) == (404, ["error"])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("user", 1.5),
        ("user", True),
        ("user", "1"),
        ("user", 2**63),
        ("user", [1]),
        ("hour", None),
        ("hour", 10**400),
        ("price", [1] * 6),
        ("price", [[1]] * 6 + [1]),
        ("price", [1] * 6 + [[1]]),
        ("item", [1] * 7),
        ("item", [{"b64": "?"}] * 7),
        ("item", [{"text": "a"}] * 7),
        ("seen", "a"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_bad_input_is_refused_by_name(server, name, value):
    status, answer = server.curl(PREDICT, {"inputs": request() | {name: value}})
    assert status == 400
    assert f'"{name}"' in answer["error"]


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"\xff",
        b'{"inputs": {',
        b"[" * 100_000,
        b"[]",
        b'{"inputs": 1}',
        b'{"instances": []}',
        b'{"instances": [1]}',
        b'{"inputs": {}, "instances": [{}]}',
        b'{"inputs": {}, "signature_name": []}',
    ],
    ids=lambda body: repr(body[:20]),
)
def test_a_malformed_body_is_refused(server, body):
    status, answer = server.curl(PREDICT, body)
    assert (status, list(answer)) == (400, ["error"])


def test_a_large_body_is_refused_however_it_comes(server):
    body = json.dumps({"inputs": " " * 2**20}).encode()
    assert server.curl(PREDICT, body) == (413, {"error": "The body is over 1 MB."})
    assert server.curl(PREDICT, body, "-H", "Transfer-Encoding: chunked")[0] == 413
    assert server.curl(PREDICT, gzip.compress(body), "-H", "Content-Encoding: gzip")[0] == 413
    assert server.curl(PREDICT, b"not gzip", "-H", "Content-Encoding: gzip")[0] == 400


def test_a_deadline_ends_a_request_and_a_body_that_never_comes(server):
    assert server.curl(PREDICT, {"inputs": request()}, "-H", "Timeout-Ms: 0")[0] == 504
    assert server.curl(PREDICT, b"{", "-H", "Content-Length: 9", "-H", "Timeout-Ms: 50")[0] == 504
