import re

import numpy as np
import pyarrow as pa
import pytest

from light import job
from light.errors import InputError

REQUESTS, ADS = 1000, 4
ROWS = REQUESTS * ADS


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def log(random):
    return {
        "rid": np.repeat(np.arange(REQUESTS), ADS),
        "item": random.integers(2000, size=ROWS),
        "y": (random.random(ROWS) < 0.2).astype(int),
    }


def per_request(values):
    return [value for value in values for _ in range(ADS)]


def infer(columns, request="rid", **options):
    return job.infer(
        pa.table(columns), job.Data(train="log", label="y", request=request), **options
    )


def test_numbers_and_ids(log, random):
    gaps = np.where(random.random(ROWS) < 0.1, np.nan, 0)
    ids = {
        "text": random.choice(["a", "b", ""], ROWS),
        "C1": random.integers(500, size=ROWS),
        "C2": random.integers(2**62, size=300)[random.integers(300, size=ROWS)],
        "C3": random.integers(500, size=ROWS) + gaps,
        "shopId": random.integers(5, size=ROWS) + gaps,
        "few": random.integers(7, size=ROWS),
    }
    numbers = {
        "x": random.normal(size=ROWS) + gaps,
        "flag": random.random(ROWS) < 0.5,
        "I1": random.lognormal(3, 2, ROWS).astype(int),
        "I2": random.normal(100, 20, ROWS).astype(int),
        "item_price": random.integers(500, size=ROWS),
    }
    features = infer(log | ids | numbers).job.features
    assert {name: features[name].kind for name in ids} == dict.fromkeys(ids, "id")
    assert {name: features[name].kind for name in numbers} == dict.fromkeys(numbers, "number")


def test_groups_follow_the_data(log, random):
    user = random.integers(100, size=REQUESTS)
    log |= {
        "user_id": per_request(user),
        "tier": per_request(user % 7),
        "weather": per_request(random.integers(5, size=REQUESTS)),
        "user_affinity": random.random(ROWS),
        "position": np.tile(np.arange(ADS), REQUESTS),
        "seldom": np.arange(ROWS) // 2000,
    }
    inferred = infer(log).job
    assert {name: feature.group for name, feature in inferred.features.items()} == {
        "item": "ad",
        "user_id": "user",
        "tier": "user",
        "weather": "context",
        "user_affinity": "ad",
        "position": "bias",
        "seldom": "ad",
    }
    assert inferred.data.user == "user_id"


def test_lists_are_matched_by_their_values(log, random):
    lengths = random.integers(60, size=REQUESTS)
    log |= {
        "c": random.integers(30, size=ROWS),
        "a": per_request(random.integers(2000, size=n) for n in lengths),
        "b": per_request(random.integers(30, size=n) for n in lengths),
        "b_dwell": per_request(random.random(n) for n in lengths),
        "page": per_request(random.integers(2000, size=8) for _ in lengths),
        "words": per_request(random.choice(["x", "y", "z"], 3) for _ in lengths),
        "tags": [random.choice(["p", "q"], 2) for _ in range(ROWS)],
    }
    inferred = infer(log).job
    lists = {name: (f.group, f.like) for name, f in inferred.features.items() if f.is_list}
    assert lists == {
        "a": ("history", "item"),
        "b": ("history", "c"),
        "b_dwell": ("history", None),
        "page": ("organic", "item"),
        "words": ("context", None),
        "tags": ("ad", None),
    }
    assert inferred.model.category == "c"


def test_a_user_goes_before_a_customer(log, random):
    people = {"userid": log["rid"] % 50, "customer": random.integers(900, size=ROWS)}
    assert infer(log | people).job.data.user == "userid"


def test_times_and_row_ids_are_no_features(log, random):
    seconds = 1_790_000_000 + random.integers(10**6, size=ROWS)
    unusable = {
        "t": seconds,
        "timestamp": seconds % 10**6,
        "millis": seconds * 1000,
        "fractional": seconds + 0.5,
        "typed": seconds.astype("datetime64[s]"),
        "written": seconds.astype("datetime64[s]").astype(str),
        "waited": (seconds % 60).astype("timedelta64[s]"),
        "day": 20270101 + random.integers(9, size=ROWS),
        "past": [[second] for second in seconds],
        "request_id": log["rid"],
        "row": np.arange(ROWS),
        "nothing": [None] * ROWS,
        "nested": [{"a": 1}] * ROWS,
    }
    inference = infer(log | unusable | {"shop_id": seconds // 1000 * 1000})
    assert set(inference.left_out) == set(unusable)
    assert set(inference.job.features) == {"item", "shop_id"}


@pytest.mark.parametrize(
    "leak",
    [
        lambda y, random: y * random.exponential(30, ROWS),
        lambda y, random: y * 5 + random.normal(size=ROWS),
        lambda y, random: np.where(y, random.exponential(30, ROWS), np.nan),
        lambda y, random: y * (random.random(ROWS) < 0.03),
        lambda y, random: np.where(y, "opened", "passed"),
        lambda y, random: np.where(y, np.arange(ROWS).astype(str), ""),
        lambda y, random: [[1, 2] if clicked else [] for clicked in y],
    ],
)
def test_a_leak_stops_the_inference_by_name(log, random, leak):
    log["after"] = leak(log["y"], random)
    with pytest.raises(InputError, match=r'"after" nearly gives "y" away(.|\n)*--ignore after'):
        infer(log)
    assert list(infer(log, ignore=["after"]).job.features) == ["item"]


def test_strong_features_and_rare_ids_are_no_leak(log, random):
    log |= {"model_score": log["y"] * 1.8 + random.normal(size=ROWS), "user_id": np.arange(ROWS)}
    assert set(infer(log).job.features) == {"item", "model_score", "user_id"}


def test_tables_are_keyed(log):
    assert infer(log).job.features["item"].is_keyed


def test_a_missing_column_suggests_the_nearest(log):
    with pytest.raises(InputError, match=r'no column "RID"\. Did you mean "rid"'):
        infer(log, request="RID")


@pytest.mark.parametrize("stray", ["1,234.5", "(2.25)", "$3", "#DIV/0!"])
def test_amounts_stored_as_text_do_not_pass_for_ids(log, stray):
    prices = ["0.5", "2.25", stray, "7.75"] * REQUESTS
    with pytest.raises(
        InputError, match=re.escape(f'"price" looks like numbers, but holds text such as "{stray}"')
    ):
        infer(log | {"price": prices})
    assert infer(log | {"app_version": prices}).job.features["app_version"].kind == "id"
