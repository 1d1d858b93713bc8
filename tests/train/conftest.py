import json
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from light import job as jobs
from light.cli.train import main
from light.train import simulate
from light.train.checkpoints import Checkpoints
from light.train.loop import Loop
from light.train.report import Reporter
from light.train.trainer import Trainer


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """A finished run of the inferred job, on a log with every kind of column and missing value."""
    folder = tmp_path_factory.mktemp("run")
    simulate(folder, train=1500, eval=150)
    random = np.random.default_rng(0)
    for split in ("train", "eval"):
        log = pq.read_table(folder / f"{split}.parquet").drop_columns("probability")
        rows, request = len(log), log["request_id"].to_numpy()
        gaps = random.random((3, rows)) < 0.1
        histories = {
            name: [
                [] if r % 10 == 0 else ids
                for r, ids in zip(request, log[name].to_pylist(), strict=True)
            ]
            for name in ("liked_item", "liked_category")
        }
        changed = histories | {
            "price": pa.array(log["price"].to_numpy(), mask=gaps[0]),
            "brand": pa.array(log["brand"].to_numpy(), mask=gaps[1]),
            "Seller Name": pa.array(random.choice(["a", "b", "ü", ""], rows), mask=gaps[2]),
            "tags": [random.choice(["x", "y", "z"], n) for n in random.integers(4, size=rows)],
            "state": np.array(["CA", "NY", "TX"])[request % 3],
        }
        pq.write_table(pa.table(log.to_pydict() | changed), folder / f"{split}.parquet")
    command = ["--data", f"{folder}/train.parquet", "--eval", f"{folder}/eval.parquet"]
    command += ["--label", "clicked", "--request", "request_id", "--epochs", "2"]
    command += ["--negative-rate", "0.5", "--output", f"{folder}/out"]
    main(command)
    return SimpleNamespace(
        command=command,
        folder=folder,
        output=folder / "out",
        metrics=json.loads((folder / "out/metrics.json").read_text()),
        eval=pq.read_table(folder / "eval.parquet"),
    )


@pytest.fixture
def small_job(tmp_path):
    """Makes a `coarse` job on a log in which clicks follow `x`. `columns` replace its own."""

    def write(name, rows, columns=None, seed=0):
        random = np.random.default_rng(seed)
        x = random.normal(size=rows)
        log = {
            "request": np.arange(rows) // 2,
            "user": np.arange(rows) // 2 % 50,
            "item": random.integers(100, size=rows),
            "x": x,
            "y": random.random(rows) < 1 / (1 + np.exp(-2 * x)),
        }
        pq.write_table(pa.table(log | (columns(log) if columns else {})), tmp_path / name)
        return str(tmp_path / name)

    def make(rows=2000, columns=None, **sections):
        fields = {
            "data": {"train": write("train", rows, columns), "label": "y", "request": "request"},
            "features": {
                "user": {"group": "user", "kind": "id"},
                "item": {"group": "ad", "kind": "id", "buckets": 1009},
                "x": {"group": "ad", "kind": "number"},
            },
            "model": {"kind": "coarse", "dim": 4, "hidden": [16]},
            "train": {"epochs": 2},
        }
        return jobs.validate(fields, sections)

    make.write = write
    return make


@pytest.fixture
def fit(tmp_path):
    """Trains as a run does, but exports nothing. Returns the loop."""

    def fit(job, output="out", reporter=None, init_from=None):
        checkpoints = Checkpoints(tmp_path / output / "checkpoints")
        trainer = Trainer(job, checkpoints, init_from).start()
        trainer.reporter = reporter or Reporter()
        loop = Loop(trainer)
        with trainer:
            loop.run()
        return loop

    return fit
