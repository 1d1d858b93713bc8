import dataclasses
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import light
from light.cli.evaluate import main
from light.evaluate import importance, slices, spill
from light.logs.metrics import Metrics
from tests.evaluate.oracle import expected
from tests.stored.runs import scores_of

STORED = Path(__file__).parents[1] / "stored"


def simulate(rows, seed):
    """Clicks follow `x` most, then the user's `mood`, and `noise` not at all."""
    random = np.random.default_rng(seed)
    request = np.sort(random.integers(rows // 23, size=rows))
    x, mood = random.normal(size=rows), np.sort(random.normal(size=rows // 23))[request]
    log = {"request": request, "user": request * 7 % 31, "x": x, "mood": mood}
    log["noise"] = random.integers(9, size=rows)
    log["tags"] = [random.integers(9, size=n) for n in random.integers(1, 4, size=rows)]
    log["site"] = random.choice(np.array(["[/a]", "b", None]), rows)
    log["weight"] = random.uniform(0.5, 2, rows)
    return pd.DataFrame(log | {"y": (random.logistic(size=rows) < 2 * x + mood).astype(int)})


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A good model, and a poor one that knows neither `x` nor requests nor users."""
    folder = tmp_path_factory.mktemp("runs")
    simulate(6001, 0).to_parquet(folder / "train.parquet")
    (log := simulate(4507, 1)).to_parquet(folder / "eval.parquet")
    data = {"train": f"{folder}/train.parquet", "eval": f"{folder}/eval.parquet", "label": "y"}
    features = {
        "mood": {"group": "user", "kind": "number"},
        "noise": {"group": "ad", "kind": "id", "both": True},
        "tags": {"group": "ad", "kind": "ids"},
    }
    fields = {"data": data, "features": features, "train": {"epochs": 2, "learning_rate": 0.01}}
    fields["model"] = {"kind": "coarse", "dim": 4, "hidden": [16]}
    light.train.train(light.job.validate(fields), folder / "poor")
    more = {"data": {"request": "request", "user": "user"}}
    more["features"] = {"x": {"group": "ad", "kind": "number"}}
    metrics = light.train.train(light.job.validate(fields, more), folder / "good")
    for name in ("good", "poor"):
        log[name] = scores_of(folder / name, data["eval"])
    return SimpleNamespace(
        good=folder / "good", poor=folder / "poor", file=data["eval"], log=log, metrics=metrics
    )


def assert_as_scikit_learn(found, log, model, weights=None):
    wanted = expected(log["y"], log[model], log["request"], log["user"], weights)
    assert {key: found[key] for key in wanted} == pytest.approx(wanted, abs=1e-6)


def test_the_command_gives_the_runs_metrics_slices_and_importance(runs, tmp_path, capsys):
    flags = ["--by", "site", "--by", "x", "--importance", "--json", f"{tmp_path}/found.json"]
    main([str(runs.good), "--data", runs.file, *flags, "--plot", f"{tmp_path}/curve.png"])
    found, log = json.loads((tmp_path / "found.json").read_text()), runs.log
    for key in ["measured_on", *(field.name for field in dataclasses.fields(Metrics))]:
        assert found[key] == pytest.approx(runs.metrics[key], abs=1e-6)
    assert_as_scikit_learn(found, log, "good")

    assert list(found["by"]["site"]) == ["[/a]", "b", "(missing)"]
    assert_as_scikit_learn(found["by"]["site"]["(missing)"], log[log["site"].isna()], "good")
    assert len(found["by"]["x"]) == 10
    for name, own in found["by"]["x"].items():
        low, high = map(float, name[1:-1].split(","))
        assert own["rows"] == log["x"].between(low, high, "left").sum()

    worth = {name: each["auc"] for name, each in found["importance"].items()}
    assert list(worth)[:2] == ["x", "mood"]
    assert worth["x"] > 0.2 and worth["mood"] > 0.03 and abs(worth["noise"]) < 0.01
    printed = capsys.readouterr()
    assert f"{found['ndcg']:.4f}" in printed.out and "[/a]" in printed.out and not printed.err
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")


def test_two_models_that_read_the_log_differently(runs, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(spill, "PART_ROWS", 1000)
    log, cut = runs.log, runs.log["request"] < 120
    text = log.assign(tags=["|".join(map(str, tags)) for tags in log["tags"]])
    text[cut].to_csv(tmp_path / "part-1.csv", index=False)
    text[~cut].to_csv(tmp_path / "part-2.csv", index=False)
    flags = ["--data", f"{tmp_path}/part-*", "--by", "site", "--json", f"{tmp_path}/found.json"]
    main([str(runs.poor), str(runs.good), *flags])
    found = json.loads((tmp_path / "found.json").read_text())
    assert_as_scikit_learn(found, log, "poor")
    assert_as_scikit_learn(found["by"]["site"]["b"]["other"], log[log["site"] == "b"], "good")
    gap = found["difference"]["auc"]
    assert gap["low"] < gap["value"] == found["auc"] - found["other"]["auc"] < gap["high"] < -0.1
    assert found["independent"] == "users"
    assert f"({gap['low']:+.4f} to {gap['high']:+.4f})" in capsys.readouterr().out


def test_flags_say_what_the_log_is(runs, monkeypatch):
    monkeypatch.setattr(importance, "SAMPLE_ROWS", 3000)
    log, told = runs.log, []
    options = {"request": "request", "user": "user", "weight": "weight", "negative_rate": 0.25}
    found = light.evaluate.evaluate(
        runs.poor, runs.file, **options, importance=True, progress=lambda *now: told.append(now)
    )
    assert_as_scikit_learn(found, log, "poor", log["weight"] * np.where(log["y"], 1, 4))
    assert next(iter(found["importance"])) == "mood"
    assert ("Scoring", len(log), len(log)) in told


def test_a_log_without_requests_or_users(runs, tmp_path):
    runs.log.drop(columns=["request", "user"]).to_parquet(tmp_path / "log")
    found = light.evaluate.evaluate(runs.good, tmp_path / "log", runs.good / "model/1")
    assert found["auc"] == pytest.approx(runs.metrics["auc"], abs=1e-6)
    assert (found["user_auc"], found["ndcg"], found["independent"]) == (None, None, "rows")
    assert found["difference"]["auc"] == {"value": 0, "low": 0, "high": 0}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--by", "sites"], 'has no column "sites". Did you mean "site"?'),
        (["--by", "tags"], '--by needs one value a row, but "tags" holds lists.'),
        (["--by", "request"], '"request" has more than 100 values'),
        (["--label", "bought"], 'has no column "bought"'),
        (["--user", "person"], 'has no column "person"'),
        (["--label", "user"], "eval.parquet, row"),
        (["--weight", "x"], '"x" is data.weight, so it cannot also be a feature'),
        (["--negative-rate", "0"], "negative_rate"),
        (["--plot", "curve.doc"], "must end in one of .png, .svg, .pdf"),
        (["--json", "."], "--json must name a file to write"),
    ],
)
def test_mistakes(runs, flags, message, capsys, monkeypatch):
    monkeypatch.setattr(slices, "MOST_SLICES", 100)
    with pytest.raises(SystemExit):
        main([str(runs.good), "--data", runs.file, *flags])
    assert message in capsys.readouterr().err


def test_a_bad_weight_is_named(runs):
    row = np.argmax(runs.log["x"] < 0) + 1
    with pytest.raises(ValueError, match=f'eval.parquet, row {row}: the weight "x" is missing, n'):
        light.evaluate.evaluate(runs.poor, runs.file, weight="x")


def test_exports_of_format_1(tmp_path):
    """One has layers of its own, and so runs on stock ops. Both have histories."""
    shutil.unpack_archive(STORED / "format-1-runs.tar.xz", tmp_path)
    names, rows = ("pcdf-own-layers", "din-stopped"), tmp_path / "rows.parquet"
    first, second = (tmp_path / name for name in names)
    found, log = (
        light.evaluate.evaluate(first, rows, second, importance=True),
        pd.read_parquet(rows),
    )
    results = json.loads((tmp_path / "results.json").read_text())
    for own, name in zip((found, found["other"]), names, strict=True):
        wanted = expected(log["clicked"], results[name]["stored"]["scores"], log["request_id"])
        assert {key: own[key] for key in wanted} == pytest.approx(wanted, abs=1e-5)
        assert own["importance"]["liked_item"]["log_loss"] and "slot" not in own["importance"]
