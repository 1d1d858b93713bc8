"""What is exported, and what is not."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from light import job as jobs
from light.cli.train import main
from light.errors import InputError
from light.logs.metrics import measure
from light.logs.scoring import Scored
from light.train import train
from light.train.plausibility import SURE, Calibration, check_model, is_perfect

ID = {"group": "ad", "kind": "id", "buckets": 10_007}


def job_of(path, log, features=None, **sections):
    """Every integer column is an id, and every other but the label and weight a number."""
    pq.write_table(pa.table(log), path)
    features = {
        name: ID if np.asarray(values[0]).dtype.kind == "i" else {"group": "ad", "kind": "number"}
        for name, values in log.items()
        if name not in ("y", "w", "request")
    } | (features or {})
    fields = {
        "data": {"train": str(path), "label": "y"},
        "features": features,
        "model": {"kind": "coarse", "dim": 8, "hidden": [32]},
    }
    return jobs.validate(fields, sections)


def honest(rows, rate, seed=0):
    random = np.random.default_rng(seed)
    x, item = random.normal(size=rows), random.integers(50, size=rows)
    odds = rate / (1 - rate) * np.exp(x + np.sin(item) - 0.6)
    return {"item": item, "x": x, "y": random.random(rows) < odds / (1 + odds)}


def with_xor(log):
    a = np.random.default_rng(7).integers(2, size=len(log["y"]))
    return log | {"a": a, "b": a ^ log["y"]}


def by_label(log):
    order = np.argsort(~log["y"], kind="stable")
    return {name: values[order] for name, values in log.items()}


@pytest.fixture
def check(fit, tmp_path):
    def check(log, features=None, **sections):
        loop = fit(job_of(tmp_path / "log", log, features, **sections))
        name, metrics = loop.final_metrics()
        check_model(loop, metrics if name == "eval" else None)
        return metrics

    return check


def test_a_refused_run_keeps_its_checkpoint_and_exports_once_that_is_expected(tmp_path):
    in_order = {"shuffle_buffer": 0, "epochs": 1}
    job = job_of(tmp_path / "log", by_label(honest(9001, 0.3)), train=in_order)
    output = tmp_path / "out"
    for expect in None, ["perfect"]:
        job.train.expect = expect
        with pytest.raises(InputError, match=r'not exported(.|\n)*ordered by "y"'):
            train(job, output)
        assert not (output / "model").exists()
    checkpoints = sorted((output / "checkpoints").iterdir())
    main([str(output / "job.yaml"), "--output", str(output), "--expect", "uncalibrated"])
    assert json.loads((output / "metrics.json").read_text())["model"] == "model/1"
    assert sorted((output / "checkpoints").iterdir()) == checkpoints


@pytest.mark.parametrize("epochs", [None, 1])
@pytest.mark.parametrize("rows, rate", [(30_001, 0.3), (250_001, 0.0005)], ids=["30%", "0.05%"])
def test_a_model_that_ended_on_one_class_is_refused(check, rows, rate, epochs):
    log = by_label(honest(rows, rate))
    with pytest.raises(InputError, match=r'mean score(.|\n)*ordered by "y"'):
        check(log, train={"shuffle_buffer": 0, "epochs": epochs})


def test_a_warm_start_too_short_to_follow_the_click_rate_is_refused(fit, tmp_path):
    fit(job_of(tmp_path / "first", honest(4000, 0.5), train={"epochs": 1}), "earlier")
    job = job_of(tmp_path / "log", honest(3000, 0.03), train={"epochs": 1, "batch_size": 1000})
    with pytest.raises(InputError, match="too few steps: it took 3"):
        train(job, tmp_path / "out", init_from=tmp_path / "earlier")


@pytest.mark.parametrize("epochs", [None, 3])
@pytest.mark.parametrize("rows, rate", [(6001, 0.3), (250_001, 0.0005)], ids=["30%", "0.05%"])
def test_two_columns_that_give_the_label_away_are_named(check, rows, rate, epochs):
    with pytest.raises(InputError, match=r'too good(.|\n)*cause is "a" and "b", '):
        check(with_xor(honest(rows, rate)), train={"epochs": epochs})


@pytest.mark.parametrize("split", ["valid", "eval"])
def test_valid_and_eval_rows_show_a_leak_unless_it_is_expected(check, tmp_path, split):
    pq.write_table(pa.table(with_xor(honest(1001, 0.3, seed=1))), tmp_path / split)
    log, data = with_xor(honest(6001, 0.3)), {split: str(tmp_path / split)}
    with pytest.raises(InputError, match=f"on 1,001 {split} rows"):
        check(log, data=data, train={"epochs": 3})
    assert check(log, data=data, train={"epochs": 3, "expect": ["perfect"]}).auc > 0.999


def next_items(requests, leaks):
    """Four ads a request. The clicked one is mostly of the user's taste, as is the history."""
    random = np.random.default_rng(0)
    taste = random.integers(10, size=(requests, 1))
    items = random.integers(60, size=(requests, 4))
    seen = taste * 6 + random.integers(6, size=(requests, 5))
    if leaks:
        items = random.permuted(np.tile(np.arange(12), (requests, 1)), axis=1)[:, :4]
        seen = np.hstack([seen + 12, items[:, :1]])
    else:
        items[:, :1] = taste * 6 + random.integers(6, size=(requests, 1))
    return {
        "request": np.arange(requests).repeat(4),
        "item": items.ravel(),
        "x": random.normal(size=4 * requests),
        "seen": list(seen.repeat(4, axis=0)),
        "y": np.arange(4 * requests) % 4 == 0,
    }


HISTORY = {
    "features": {"seen": {"group": "history", "like": "item"}},
    "data": {"request": "request"},
    "model": {"kind": "din"},
    "train": {"epochs": 3},
}


def test_a_history_that_holds_its_own_click_is_named(check, monkeypatch):
    monkeypatch.setattr(
        "light.logs.statistics.refuse_leaks", lambda *_: None
    )  # as if they missed it
    with pytest.raises(InputError, match=r'"item" and "seen".* before its request'):
        check(next_items(4001, leaks=True), **HISTORY)


def test_a_history_that_predicts_the_click_passes(check):
    assert check(next_items(4001, leaks=False), **HISTORY).auc > 0.93


@pytest.mark.parametrize("evaluated", [False, True])
def test_a_memorised_log_passes(check, tmp_path, messages, evaluated):
    noise = np.random.default_rng(1).normal(size=(60, 301))
    log = honest(301, 0.3) | {f"noise_{n}": column for n, column in enumerate(noise)}
    data = {"eval": str(tmp_path / "log")} if evaluated else {}
    fast = {"epochs": 25, "learning_rate": 0.02}
    assert check(log, data=data, train=fast).auc > 0.999
    assert "second model" in messages()


@pytest.mark.parametrize("epochs", [None, 4])
def test_a_task_as_easy_as_any_honest_one_passes(check, epochs):
    log = honest(8001, 0.3)
    log["x"], log["z"] = np.random.default_rng(1).normal(size=(2, 8001)) + 2.25 * log["y"]
    assert check(log, train={"epochs": epochs}).auc > 0.98


@pytest.mark.parametrize("form", ["plain", "heavy clicks", "sampled"])
@pytest.mark.parametrize("rows, rate", [(5001, 0.3), (120_001, 0.0005)], ids=["30%", "0.05%"])
def test_sound_logs_pass(check, rows, rate, form):
    log, data = honest(rows, rate), {}
    if form == "heavy clicks":
        log["w"], data["weight"] = np.where(log["y"], 30.0, 1.0), "w"
    if form == "sampled":
        data["negative_rate"] = 0.02
    assert check(log, data=data).rows > 0


def test_a_handful_of_clicks_may_rank_first():
    scores = np.linspace(0.9, 0, 12_000)
    assert not is_perfect(measure(np.arange(12_000) < 12, scores))
    assert not is_perfect(measure(np.arange(12_000) < 11_990, scores))
    assert is_perfect(measure(np.arange(12_000) < 40, scores))


@pytest.mark.parametrize("click_weight", [1, 100])
def test_chance_does_not_make_true_probabilities_uncalibrated(click_weight):
    random, ones = np.random.default_rng(0), np.ones(20_000)
    odds = 0.0005 * click_weight
    for _ in range(300):
        labels = random.random(20_000) < 0.0005
        rows = Scored(labels, ones * odds / (1 + odds), np.where(labels, click_weight, 1), ones)
        assert Calibration.of(rows, 1.0).errors < SURE
