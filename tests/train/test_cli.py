import fcntl
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from light import job as jobs
from light.cli.train import main
from light.data import list_files
from light.logs import simulator
from light.logs.statistics import gather_statistics
from tests.data.logs import write_rows


@pytest.fixture
def fails(capsys, tmp_path):
    def fails(*arguments, output=tmp_path / "out"):
        with pytest.raises(SystemExit) as ended:
            main([*map(str, arguments), "--output", str(output)])
        assert ended.value.code == 1
        assert not list((tmp_path / "out").rglob("saved_model.pb"))
        return capsys.readouterr().err

    return fails


def test_the_output_folder(run):
    assert run.metrics["examples"] == 2 * 6000
    assert (run.metrics["measured_on"], run.metrics["rows"]) == ("eval", 600)
    assert run.metrics["auc"] > 0.58
    assert run.metrics["examples_per_second"] > 0
    assert jobs.load(run.output / "job.yaml").features["liked_item"].like == "item_id"
    events = EventAccumulator(str(run.output / "tensorboard")).Reload()
    assert "input/parse_us_per_example" in events.Tags()["tensors"]
    assert {"train/loss", "eval/auc", "eval/log_loss"} <= set(events.Tags()["tensors"])


def test_the_same_command_again_changes_nothing(run):
    main(run.command)
    assert json.loads((run.output / "metrics.json").read_text()) == run.metrics
    assert os.listdir(run.output / "model") == ["1"]


def test_init_from_reuses_the_earlier_job(run, tmp_path):
    flags = ["--data", run.folder / "eval.parquet", "--epochs", 1, "--init-from", run.output]
    flags += ["--ignore", "request_id"]  # as a daily command would, though it is no feature
    main([*map(str, flags), "--output", str(tmp_path)])
    job, earlier = jobs.load(tmp_path / "job.yaml"), jobs.load(run.output / "job.yaml")
    assert (job.features, job.data.eval) == (earlier.features, None)


def test_the_demo_shows_the_best_possible_auc(tmp_path, monkeypatch, capsys):
    simulate = simulator.simulate
    monkeypatch.setattr(simulator, "simulate", lambda folder: simulate(folder, 300, 300))
    main(["--model", "din", "--epochs", "1", "--output", str(tmp_path)])
    assert "best possible AUC on these eval rows is 0.7" in capsys.readouterr().out
    signatures = tf.saved_model.load(str(tmp_path / "model/1")).signatures
    assert set(signatures) == {"serving_default", "serving_hashed", "hash"}


def test_a_headerless_criteo_file_trains_in_silence(tmp_path):
    random = np.random.default_rng(0)
    with open(tmp_path / "train.txt", "w") as file:
        for _ in range(300):
            cells = [
                *random.integers(-1, 900, 13),
                *(f"{n:08x}" for n in random.integers(20, size=26)),
            ]
            cells = ["" if random.random() < 0.1 else cell for cell in cells]
            print(random.integers(2), *cells, sep="\t", file=file)
    job = (Path(__file__).parents[2] / "pipelines/criteo.yaml").read_text()
    (tmp_path / "job.yaml").write_text(job.replace("1000003", "1009").replace("100003", "1009"))
    command = [
        sys.executable,
        "-m",
        "light.train",
        tmp_path / "job.yaml",
        "--output",
        tmp_path / "out",
    ]
    environment = {k: v for k, v in os.environ.items() if k != "TF_CPP_MIN_LOG_LEVEL"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads((tmp_path / "out/metrics.json").read_text())["examples"] == 300


@pytest.mark.parametrize("command", ["train", "predict", "compare"])
def test_help_and_job_mistakes_do_not_import_tensorflow(command, tmp_path):
    (tmp_path / "job.yaml").write_text("trian: {}")
    mistake = [] if command == "predict" else [([tmp_path / "job.yaml"], 1, 'Did you mean "train"')]
    for arguments, status, words in [(["--help"], 0, "usage"), *mistake]:
        python = [sys.executable, "-X", "importtime", "-m", f"light.{command}"]
        done = subprocess.run([*python, *arguments], capture_output=True, text=True)
        assert done.returncode == status
        assert words in done.stdout + done.stderr
        assert "| tensorflow" not in done.stderr.replace("  ", "")


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (lambda log: {"y": np.arange(2000) % 3}, 'train, row 3: "y"'),
        (lambda log: {"y": ["yes"] * 2000}, '"y"'),
        (lambda log: {"y": [0] * 2000}, "nothing to learn"),
        (lambda log: {"x": ["cheap"] * 2000}, 'Set features.x.kind to "id"'),
        (lambda log: {"x": ["1.5"] * 1999 + ["a"]}, 'row 2000: "x" holds "a"'),
        (lambda log: {"item": [[1, 2]] * 2000}, 'Set features.item.kind to "ids"'),
        (lambda log: {"item": log["x"]}, '"item"'),
        (lambda log: {name: values[:0] for name, values in log.items()}, "The log is empty"),
    ],
)
def test_bad_logs_end_in_one_message(small_job, fails, tmp_path, columns, message):
    (tmp_path / "job.yaml").write_text(jobs.dump(small_job(columns=columns)))
    error = fails(tmp_path / "job.yaml")
    assert message in error
    assert error.startswith("error: ")
    assert error.count("\n") <= 2


def test_bad_flags_end_in_one_message(small_job, fails, tmp_path):
    log = small_job.write("log", 2000, lambda log: {"dwell": log["y"] * 9.5})
    assert "nothing-*" in fails("--data", tmp_path / "nothing-*", "--label", "y")
    assert "--label" in fails("--data", log)
    assert 'Did you mean "request"' in fails("--data", log, "--label", "y", "--request", "requets")
    assert "--ignore dwell" in fails("--data", log, "--label", "y")
    flags = ["--data", log, "--label", "y", "--ignore", "dwell"]
    assert "train.epochs" in fails(*flags, "--epochs", 0)
    assert "not the folder of a run" in fails(*flags, "--init-from", tmp_path)
    (tmp_path / "eval.csv").write_text("y,request,user,item\n1,1,1,1\n")
    assert 'eval.csv has no column "x"' in fails(*flags, "--eval", tmp_path / "eval.csv")


def test_a_misspelt_ignore_does_not_train_on_the_column(small_job, fails, tmp_path):
    (tmp_path / "job.yaml").write_text(jobs.dump(small_job(100)))
    assert 'Did you mean "item"' in fails(tmp_path / "job.yaml", "--ignore", "itme")
    assert list(jobs.load(tmp_path / "job.yaml", ignore=["item"]).features) == ["user", "x"]


def test_a_feature_that_the_first_examples_lack_keeps_its_type(tmp_path):
    rows = [{"y": n % 2} | ({"coupon": "spring"} if n > 5000 else {}) for n in range(5100)]
    write_rows(tmp_path / "log", rows)
    data = {"train": str(tmp_path / "log"), "label": "y"}
    coupon = {"group": "ad", "kind": "id", "buckets": 9}
    job = jobs.validate({"data": data, "features": {"coupon": coupon}})
    assert gather_statistics(job, list_files(job.data.train)).columns.text == ["coupon"]


def test_a_cut_file_is_no_shorter_epoch(shared_data, fails, tmp_path):
    log = shared_data / "tfrecord/deepctr-criteo.tfrecords"
    shutil.copy(log, tmp_path / "part-0")
    (tmp_path / "part-1").write_bytes(log.read_bytes()[:-5])
    assert "part-1" in fails("--data", tmp_path / "part-*", "--label", "label")


def test_a_second_run_in_one_folder_is_refused(run, fails):
    with open(run.output / ".lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "Another run" in fails(run.output / "job.yaml", output=run.output)
