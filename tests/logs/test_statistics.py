"""What a run finds in its log before it trains: on a job file, and at any click rate."""

import numpy as np
import pyarrow as pa
import pytest

import light
from light import job as jobs
from light.errors import InputError
from light.logs.statistics import gather_statistics
from tests.data.logs import write_table
from tests.train.untidy import clicks, rows_of, with_history

FEATURES = {
    "item_id": {"group": "ad", "kind": "id", "buckets": 1009},
    "price": {"group": "ad", "kind": "number"},
}
HISTORY = {"hist_item": {"group": "history", "like": "item_id"}}
RARE = -8.0  # a click rate of 0.05% or less


@pytest.fixture
def look(tmp_path):
    def look(parts, features=None, format="parquet", earlier=None, **sections):
        for name, columns in (parts if "clicked" not in parts else {"part": parts}).items():
            write_table(tmp_path / "log" / name, columns, format)
        fields = {"data": {"train": str(tmp_path / "log"), "label": "clicked"}}
        job = jobs.validate(fields | {"features": FEATURES | (features or {})}, sections)
        return gather_statistics(job, light.data.list_files(job.data.train), earlier)

    return look


@pytest.mark.parametrize("shift", [0.0, RARE])
@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize("share", [1.0, 0.3])
def test_a_leak_at_any_click_rate_and_order(look, shift, is_sorted, share):
    log, random = clicks(300_007, shift=shift), np.random.default_rng(1)
    log["dwell"] = (
        log["clicked"] * random.exponential(30, 300_007) * (random.random(300_007) < share)
    )
    log = rows_of(log, np.argsort(log["clicked"], kind="stable")) if is_sorted else log
    dwell = {"dwell": {"group": "ad", "kind": "number"}}
    with pytest.raises(InputError, match='"dwell" nearly gives "clicked" away'):
        look(log, dwell)
    found = look(log, dwell, train={"expect": ["perfect"]})
    assert found.click_rate == pytest.approx(log["clicked"].mean())
    assert (look(log).mixing is not None) == is_sorted


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_no_click_in_a_large_log_and_a_few_in_its_last_file(look, format):
    parts = {
        f"part-{n:02}": clicks(10_007, n) | {"clicked": np.zeros(10_007, int)} for n in range(25)
    }
    with pytest.raises(InputError, match='"clicked" is 0 in every training row'):
        look(parts, format=format)
    assert look({"part-99": clicks(301)}, format=format).rows == 25 * 10_007 + 301


@pytest.mark.parametrize("place", ["last", "first"])
def test_a_history_that_holds_its_own_clicks(look, place):
    log = with_history()
    assert look(log, HISTORY, data={"request": "request_id"})
    log |= {name: clicks()[name] for name in ("item_id", "clicked")}
    for start in range(0, 3001, 5):
        own = log["item_id"][start : start + 5][log["clicked"][start : start + 5] > 0].tolist()
        before = log["hist_item"][start]
        log["hist_item"][start : start + 5] = [
            before + own if place == "last" else own + before
        ] * 5
    with pytest.raises(InputError, match='"hist_item" nearly gives.*holds the clicked "item_id"'):
        look(log | {"hist_item": log["hist_item"][:3001]}, HISTORY, data={"request": "request_id"})


@pytest.mark.parametrize("values", [1, 2])
def test_a_request_column_that_tells_nothing_apart(look, values):
    with pytest.raises(InputError, match='"request_id" has only . values? in 3,001 rows'):
        log = clicks() | {"request_id": np.arange(3001) * values // 3001}
        look(log, data={"request": "request_id"})


@pytest.mark.parametrize("format", ["parquet", "csv", "tfrecord"])
@pytest.mark.parametrize(("name", "other"), [("item_id", "ad_id"), ("price", "cost")])
def test_a_column_that_one_file_calls_otherwise(look, messages, format, name, other):
    days = {f"day{n}": clicks(501, n) for n in range(3)}
    values = days["day1"].pop(name)
    look(days, format=format)
    assert f'"{name}" is not in' in messages()
    days["day1"][other] = values
    with pytest.raises(InputError, match=f'day1 has no column "{name}", but "{other}"'):
        look(days, format=format)
    assert look(days, {name: FEATURES[name] | {"optional": True}}, format)


def test_a_file_that_the_sample_does_not_reach_is_checked_too(look, monkeypatch):
    monkeypatch.setattr("light.data.scan._LEAST_BYTES", 1)
    days = {f"day{n:02}": clicks(501, n) for n in range(40)}
    for odd in "day01", "day08", "day27":
        with pytest.raises(InputError, match=f'{odd} has no column "clicked"'):
            look(days | {odd: {"item_id": [1], "price": [0.5]}})


def test_a_warm_start_keeps_its_columns_and_their_types(look):
    log = clicks()
    earlier = look(log).columns
    as_text = log | {"item_id": log["item_id"].astype(str)}
    assert look(as_text).columns.text == ["item_id"]
    assert look(as_text, earlier=earlier).columns.text == []
    with pytest.raises(InputError, match='"item_id" holds ids that are not integers'):
        look(log | {"item_id": [f"i{n}" for n in log["item_id"]]}, earlier=earlier)
    for gone in pa.nulls(3001, pa.int64()), np.full(3001, np.nan), [""] * 3001:
        with pytest.raises(InputError, match='"item_id" is missing in every row'):
            look(log | {"item_id": gone}, earlier=earlier)
    with pytest.raises(InputError, match='later: "item_id" is missing in every row'):
        look({"part": log, "later": log | {"item_id": pa.nulls(3001)}}, earlier=earlier)
    assert look(log, {"item_id": FEATURES["item_id"] | {"optional": True}}, earlier=earlier)


def test_a_job_file_gets_the_notation_of_its_log(look):
    log = with_history()
    log |= {
        "clicked": 2 * log["clicked"] - 1,
        "hist_item": [" ".join(map(str, [0] * (50 - len(ids)) + ids)) for ids in log["hist_item"]],
        "os": np.array(["13.1", "13.10", "14.0"])[log["user_id"] % 3],
    }
    os = {"os": {"group": "user", "kind": "id", "buckets": 99}}
    job = look(log, HISTORY | os, "csv").job
    assert (job.features["hist_item"].separator, job.features["hist_item"].padding) == (" ", "0")
    assert (job.data.non_click, job.features["os"].verbatim) == (-1, True)
    with pytest.raises(InputError, match='"hist_item" holds lists as text'):
        log["hist_item"] = [text.replace(" ", "|") for text in log["hist_item"]]
        look(log, {"hist_item": {"group": "user", "kind": "id", "buckets": 99}})


def test_eval_files_that_write_lists_another_way(look, tmp_path):
    log = with_history()
    padded = log | {"hist_item": [ids + [0] * (50 - len(ids)) for ids in log["hist_item"]]}
    data = {"eval": str(write_table(tmp_path / "eval", padded, "parquet"))}
    with pytest.raises(InputError, match="eval: \"hist_item\" is written with padding '0'"):
        look(log, HISTORY, data=data)
