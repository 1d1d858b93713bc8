import numpy as np
import pytest

from light.errors import InputError
from light.serve import Client
from tests.serve.servers import eventually, request

KNOWN = ("user", "hour", "seen", "dwell")


@pytest.fixture
def client(server):
    with Client(server.address, timeout=60) as connected:
        yield connected


def test_pre_runs_while_the_caller_retrieves(server, client, expected):
    inputs = request(seed=31)
    before = server.metric("light_stage_seconds_count", stage="pre")

    def retrieve():
        eventually(lambda: server.metric("light_stage_seconds_count", stage="pre") > before)
        return {name: values for name, values in inputs.items() if name not in KNOWN}

    ranking = client.rank("u", {name: inputs[name] for name in KNOWN}, retrieve)
    assert ranking.score == expected(inputs)
    assert ranking.retrieved["item"][ranking.order[0]] == inputs["item"][ranking.score.argmax()]
    assert ranking.version == 2
    assert server.metric("light_stage_seconds_count", stage="pre") == before + 1


def test_plain_python_values_are_converted(client, expected):
    known = {"user": None, "hour": 3, "seen": [7, "8", 9.0], "dwell": [1, None, 0.5]}
    found = {"item": ["7", None], "price": [1, 2], "tags": [[1, "2"], []], "organic": []}
    ranking = client.rank("u", known, lambda: found | {"bid": [0, 1]})
    spelled = {"user": -(2**63), "seen": ["7", "8", "9"], "dwell": [1, np.nan, 0.5]}
    spelled |= {"item": ["7", ""], "tags": [1, 2], "tags_lengths": [2, 0]}
    assert ranking.score == expected(known | found | spelled)
    assert ranking.order.tolist() == [1, 0]


@pytest.mark.parametrize(("name", "value"), [("user", 1.5), ("user", "007"), ("colour", 1)])
def test_a_value_that_does_not_fit_is_named(client, name, value):
    with pytest.raises(InputError, match=name):
        client.rank("u", request() | {name: value}, dict)


@pytest.mark.parametrize("tags", [["12", "3"], ["1|2", [3]], [1, 2], "12"])
def test_a_string_is_never_cut_into_its_characters(client, tags):
    with pytest.raises(InputError, match='"tags" must hold a list for each candidate'):
        client.rank("u", {}, lambda: {"item": ["7", "8"], "tags": tags})


def test_none_is_an_empty_list(client):
    known = {"user": 1, "hour": 3, "seen": [], "dwell": []}
    found = {"item": ["7", "8"], "price": [1, 2], "tags": [[], []], "organic": []}
    expected = client.rank("u", known, lambda: found).score
    nothing = known | {"seen": None, "dwell": None}
    ranking = client.rank("u", nothing, lambda: found | {"tags": [None, float("nan")]})
    np.testing.assert_array_equal(ranking.score, expected)
