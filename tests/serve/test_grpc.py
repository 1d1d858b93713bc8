import grpc
import numpy as np
import pytest
import tensorflow as tf
from grpc_health.v1 import health_pb2, health_pb2_grpc
from hypothesis import given
from hypothesis import strategies as st
from tensorflow_serving.apis import get_model_metadata_pb2 as metadata_pb2
from tensorflow_serving.apis import get_model_status_pb2 as status_pb2
from tensorflow_serving.apis import model_service_pb2_grpc

from tests.serve.servers import message, prepared, request

KEY = {"cache_key": "k"}


def refusal(call, *arguments, **options):
    with pytest.raises(grpc.RpcError) as caught:
        call(*arguments, **options)
    return caught.value.code().name, caught.value.details()


@pytest.mark.parametrize(
    ("candidates", "history"), [(0, 5), (1, 0), (20, 1), (21, 101), (10_000, 3000)]
)
def test_scores_equal_the_exports_whole_or_split(server, expected, candidates, history):
    inputs = request(candidates, history)
    assert server.predict("", inputs)["score"] == expected(inputs)
    ranked = server.predict("rank", inputs | KEY)
    assert ranked["score"] == expected(inputs)
    assert ranked["order"].tolist() == np.argsort(-ranked["score"], kind="stable").tolist()
    assert ranked["version"] == 2


def test_a_large_request_runs_in_parts(server):
    before = server.metric("light_stage_seconds_count", stage="mid_post")
    server.predict("rank", request(90) | KEY)
    assert server.metric("light_stage_seconds_count", stage="mid_post") == before + 5


def test_a_bid_changes_the_order_and_not_the_scores(server, expected):
    inputs, bid = request(50), np.random.default_rng(1).random(50, np.float32)
    ranked = server.predict("rank", inputs | KEY | {"bid": bid})
    assert ranked["score"] == expected(inputs)
    assert ranked["order"].tolist() == np.argsort(-ranked["score"] * bid).tolist()


def test_rank_after_prepare_runs_pre_once(server, expected):
    inputs = request(seed=11)
    before = server.metric("light_stage_seconds_count", stage="pre")
    server.predict("prepare", prepared(inputs))
    for _ in range(2):
        assert server.predict("rank", inputs | KEY)["score"] == expected(inputs)
    assert server.metric("light_stage_seconds_count", stage="pre") == before + 1
    assert server.metric("light_cache_hits_total") > 0


@pytest.mark.parametrize("name", ["user", "seen", "dwell"])
def test_a_state_serves_only_the_inputs_that_made_it(server, expected, name):
    inputs = request(seed=12)
    server.predict("prepare", prepared(inputs))
    other = request(seed=13)[name]
    # The short history stays, so only the state can tell the two apart.
    changed = inputs | {name: np.append(other[:-10], inputs[name][-10:]) if other.ndim else other}
    assert server.predict("rank", changed | KEY)["score"] == expected(changed) != expected(inputs)


@pytest.mark.parametrize("form", ["", "_hashed"])
def test_metadata_is_enough_to_chain_the_stages(server, expected, form):
    asking = metadata_pb2.GetModelMetadataRequest(
        model_spec={"name": "light"}, metadata_field=["signature_def"]
    )
    found = metadata_pb2.SignatureDefMap()
    server.stub.GetModelMetadata(asking).metadata["signature_def"].Unpack(found)
    assert set(found.signature_def["rank"].inputs) == {*request(), "cache_key", "bid"}
    tensors = request()
    for stage in ["hash"] * bool(form) + [f"{stage}{form}" for stage in ("pre", "mid", "post")]:
        names = found.signature_def[stage].inputs
        tensors |= server.predict(stage, {name: tensors[name] for name in names})
    assert tensors["score"] == expected(request())


def test_status_health_and_output_filter(server):
    asking = status_pb2.GetModelStatusRequest(model_spec={"name": "light"})
    answer = model_service_pb2_grpc.ModelServiceStub(server.channel).GetModelStatus(asking)
    assert [(s.version, s.state) for s in answer.model_version_status] == [
        (2, status_pb2.ModelVersionStatus.AVAILABLE)
    ]
    health = health_pb2_grpc.HealthStub(server.channel).Check(health_pb2.HealthCheckRequest())
    assert health.status == health.SERVING
    assert server.address.startswith("127.0.0.1:")

    ranking = message("rank", request() | KEY)
    ranking.output_filter.append("order")
    (order,) = server.stub.Predict(ranking).outputs.values()
    assert sorted(order.int64_val) == list(range(7))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("price", np.ones(7)),
        ("price", np.ones(6, np.float32)),
        ("price", np.ones((7, 1), np.float32)),
        ("item", np.arange(7)),
        ("item", np.full(10_001, "a")),
        ("user", np.array([1])),
        ("dwell", np.ones(79, np.float32)),
        ("organic", np.full(1025, "a")),
        ("tags", np.arange(99)),
        ("tags_lengths", np.array([2**62] * 4 + [0, 0, len(request()["tags"])])),
        ("tags_lengths", np.array([-1, 1, 0, 0, 0, 0, len(request()["tags"])])),
        ("bid", np.ones(3, np.float32)),
        ("bid", np.full(7, np.nan, np.float32)),
        ("cache_key", np.int64(1)),
        ("cache_key", None),
        ("hour", None),
        ("colour", np.ones(7)),
    ],
)
def test_bad_input_is_refused_by_name(server, name, values):
    inputs = {k: v for k, v in (request() | KEY | {name: values}).items() if v is not None}
    code, details = refusal(server.predict, "rank", inputs)
    assert code == "INVALID_ARGUMENT"
    assert name in details


def test_a_shape_is_never_filled_up(server):
    ranking = message("rank", request() | KEY)
    ranking.inputs["dwell"].CopyFrom(tf.make_tensor_proto(1.0, shape=[2**40]))
    assert refusal(server.stub.Predict, ranking)[1].startswith('"dwell" does not hold')


def test_other_refusals(server):
    inputs = request()
    assert refusal(server.predict, "", inputs, name="other")[0] == "NOT_FOUND"
    assert refusal(server.predict, "", inputs, version={"value": 1})[0] == "NOT_FOUND"
    assert "There are: hash" in refusal(server.predict, "x" * 50_000, inputs)[1]
    assert refusal(server.predict, "", request(history=300_000))[0] == "RESOURCE_EXHAUSTED"
    hashed = {"user": np.int64(101), "seen": np.arange(2), "dwell": np.ones(2, np.float32)}
    assert '"user" must hold buckets' in refusal(server.predict, "pre_hashed", hashed)[1]


@given(place=st.integers(0), junk=st.binary(min_size=1, max_size=4))
def test_a_damaged_body_is_never_the_servers_fault(server, place, junk):
    body = message("rank", request(3, 4) | KEY).SerializeToString(deterministic=True)
    place %= len(body)
    call = server.channel.unary_unary("/tensorflow.serving.PredictionService/Predict")
    outcome = call.future(body[:place] + junk + body[place + len(junk) :])
    assert outcome.code().name in ("OK", "INVALID_ARGUMENT", "NOT_FOUND")
