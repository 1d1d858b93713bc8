"""Runs the manual's examples, and follows its links."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import light
from light.cli.main import COMMANDS
from light.compare.trial import trial
from light.train import simulate
from tests.serve.servers import Server

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page, kind="python"):
    return "\n".join(re.findall(f"```{kind}\n(.*?)```", (ROOT / page).read_text(), re.S))


def run(code, **names):
    exec(code, names)
    return names


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_moving_over(tmp_path):
    script = tmp_path / "example.py"  # AutoGraph reads the source of mapped functions
    script.write_text(examples("docs/moving-over.md"))
    assert runpy.run_path(str(script))["result"].epoch == [0, 1, 2]


def test_the_readmes_first_example():
    model = run(re.search("```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1])[
        "model"
    ]
    first, second = model.history.history["loss"]
    assert second < first


def test_own_models():
    names = run(examples("docs/own-models.md"))
    assert min(names[name].history.history["auc"][-1] for name in ("model", "keyed")) > 0.9


def test_ops():
    inputs = {"prices": tf.constant([0.5]), "item_ids": tf.constant([7])}
    names = run(examples("docs/ops.md"), light=light, **inputs)
    assert names["text"] == b"0.50"
    assert names["buckets"] == tf.strings.to_hash_bucket_fast("7", 1_000_003)


def test_the_job_file(tmp_path):
    (tmp_path / "job.yaml").write_text(examples("docs/job-file.md", "yaml"))
    assert light.job.load("job.yaml").columns("history")


def test_training_then_serving(tmp_path):
    simulate(tmp_path, train=600, eval=100)
    names = run(examples("docs/training.md"))
    assert names["metrics"]["examples"] > 0
    assert (names["vectors"].shape, names["scores"].shape) == ((2, 16), (400,))
    report = run(examples("docs/evaluating.md"), light=light)["report"]
    assert report["auc"] == pytest.approx(names["metrics"]["auc"], abs=1e-4)
    with Server(tmp_path / "runs/today/model") as server:
        code = examples("docs/serving.md").replace("127.0.0.1:8500", server.address)
        assert sorted(run(code)["ranking"].order) == [0, 1]


def test_tuning(tmp_path):
    simulate(tmp_path, train=600, eval=100)
    assert run(examples("docs/tuning.md"), light=light)["best"] == light.job.load("search/job.yaml")


def test_the_networks(tmp_path):
    page = (ROOT / "docs/models.md").read_text().partition("## Your own network")[2]
    (tmp_path / "networks.py").write_text(re.search("```python\n(.*?)```", page, re.S)[1])
    job = light.job.load(simulate(tmp_path, 1500, 500), {"model": {"kind": "coarse"}})
    deep_fm = runpy.run_path("networks.py")["DeepFm"]
    for layers in "networks.py", lambda: {"network": deep_fm()}:
        assert trial(job, layers=layers)["auc"] > 0.55


def test_movielens_then_the_export(shared_data, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["", str(shared_data / "movielens"), "movielens"])
    runpy.run_path(str(ROOT / "pipelines/movielens.py"), run_name="__main__")
    job = light.job.load("movielens/job.yaml", {"train": {"epochs": 1}})
    assert light.train.train(job, "runs/movielens")["auc"] > 0.7
    scores = run(examples("docs/export.md"))["result"]["score"]
    assert np.all((scores > 0) & (scores < 1)) and len(scores) == 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_commands_exist(page):
    text = page.read_text()
    for path, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)#?([\w-]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
    assert set(re.findall(r"(?:^    |`)light (\w+)", text, re.M)) <= set(COMMANDS)
