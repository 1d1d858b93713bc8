import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import light
from light.cli.tune import main
from light.train import start
from light.train.report import Reporter
from light.tune import search, study


@pytest.fixture
def job(tmp_path, monkeypatch):
    """In the current folder. Its learning rates are far too low, and its eval file is absent."""
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    x, item = random.normal(size=3001), random.integers(20, size=3001)
    clicked = random.logistic(size=3001) < x + item % 3 - 1
    pq.write_table(pa.table({"x": x, "item": item, "y": clicked}), "log.parquet")
    fields = {
        "data": {"train": "log.parquet", "eval": "eval.parquet", "label": "y"},
        "features": {"x": {"group": "ad", "kind": "number"}, "item": {"group": "ad", "kind": "id"}},
        "model": {"kind": "coarse", "dim": 4, "hidden": [8]},
        "train": {"learning_rate": 1e-5, "table_learning_rate": 1e-4, "batch_size": 256},
    }
    Path("job.yaml").write_text(json.dumps(fields))
    return light.job.load("job.yaml")


def trials_in(folder):
    trials = json.loads(Path(folder, "trials.json").read_text())
    return [trial | {"seconds": None} for trial in trials]


def test_the_best_job_trains_to_its_trials_result(job, monkeypatch, capsys):
    monkeypatch.setattr(study, "_UNPRUNED_TRIALS", 2)
    monkeypatch.setattr(study, "_TRIALS_AT_AN_EPOCH", 1)
    looks, look = [], start.gather_statistics
    monkeypatch.setattr(start, "gather_statistics", lambda *a: looks.append(a) or look(*a))
    main(["job.yaml", "--trials", "6", "--output", "a search?", "--fix", "model.hidden"])
    trials, printed = trials_in("a search?"), capsys.readouterr()
    assert len(looks) == 1
    assert "Trial 6/6: held-back AUC" in printed.out and not printed.err
    assert trials[0]["settings"]["train.learning_rate"] == 1e-5
    assert {trial["outcome"] for trial in trials} == {"complete", "stopped early"}
    best = max((t for t in trials if t["outcome"] == "complete"), key=lambda trial: trial["auc"])
    assert best["auc"] > trials[0]["auc"] + 0.05

    Path("eval.parquet").write_bytes(Path("log.parquet").read_bytes())
    tuned = light.job.load("a search?/job.yaml")
    assert tuned.model.hidden == [8]
    metrics = light.train.train(tuned, "run")
    assert metrics["measured_on"] == "eval"
    assert metrics["epochs"][metrics["best_epoch"] - 1]["valid"]["auc"] == best["auc"]


def test_it_goes_on_after_a_kill_as_if_there_had_been_none(job, monkeypatch, capsys):
    flags = ["job.yaml", "--trials", "3", "--valid", "log.parquet", "--epochs", "2", "--output"]
    command = [sys.executable, "-m", "light.tune", *flags, "killed"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert any(line.startswith("Trial 1/3") for line in process.stdout)
        process.kill()
    main([*flags, "killed"])
    assert "Going on after trial" in capsys.readouterr().out
    main([*flags, "whole"])
    assert trials_in("killed") == trials_in("whole") and len(trials_in("whole")) == 3
    assert light.job.load("killed/job.yaml").train.epochs == 2

    for more, reason in (["--seed", "1"], "seed was 0"), (["--fix", "model.dim"], "other keys"):
        with pytest.raises(SystemExit):
            main([*flags, "whole", *more])
        assert reason in capsys.readouterr().err


class Interrupts(Reporter):
    def finished_epoch(self, state):
        raise KeyboardInterrupt


def test_a_trial_that_the_sampler_chose_is_repeated_after_an_interruption(job, monkeypatch):
    monkeypatch.setattr(search, "RANDOM_TRIALS", 2)
    job.data.valid, job.train.epochs = job.data.train, 1
    light.tune.tune(job, "whole", 3)
    for done in (0, 2):
        if done:
            light.tune.tune(job, "cut", done)
        with pytest.raises(KeyboardInterrupt):
            light.tune.tune(job, "cut", 3, reporter_for=lambda _: Interrupts())
    assert light.tune.tune(job, "cut", 3) == light.job.load("whole/job.yaml")
    assert trials_in("cut") == trials_in("whole")


def test_own_layers_keep_the_sizes_and_a_failed_trial_is_passed_over(job, capsys):
    Path("layers.py").write_text(
        "import keras, pathlib\n"
        "factor = float('nan') if pathlib.Path('search/job.yaml').exists() else 1.0\n"
        "layers = {'mid': keras.layers.Rescaling(factor)}\n"
    )
    main(["job.yaml", "--trials", "2", "--layers", "layers.py", "--output", "search"])
    own, failed = trials_in("search")
    assert (own["outcome"], failed["outcome"]) == ("complete", "failed")
    assert "model.dim" not in own["settings"]
    assert "light train search/job.yaml --layers layers.py" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--output", "."], "would replace"),
        (["--output", "out", "--fix", "model.dims"], 'Did you mean "model.dim"?'),
        (["--output", "damaged"], "study.db: file is not a database"),
    ],
)
def test_mistakes(job, flags, message, capsys):
    Path("damaged").mkdir()
    Path("damaged/study.db").write_text("no database" * 100)
    with pytest.raises(SystemExit):
        main(["job.yaml", *flags])
    assert message in capsys.readouterr().err
