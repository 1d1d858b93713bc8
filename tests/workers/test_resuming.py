"""Runs that are stopped, and resumed by another number of workers."""

import sys

import numpy as np
import pytest

import light
from light import job as jobs
from light import workers
from light.data.specs import KEYS
from tests.weights import keyed_rows
from tests.workers import resuming, runs

END = -1
GROUP_SIZES = 1, 2, 3, 2, 1
# The job's keys, and the step at which each group in turn stops the run; None if it has no part.
# With requests of three rows, shares of 15, 15 and 14 make batches of 15, 15 and 12.
RUNS = {
    "1, 3": ({"batch_size": 44}, [4, None, END, None, None]),
    "1, 3, no requests": ({"batch_size": 44, "request": None}, [4, None, END, None, None]),
    "1, 3, 2": ({"batch_size": 47, "request": None}, [3, None, 9, END, None]),
    "1, 2, 3, 2, 1": ({"batch_size": 41}, [2, 6, 10, 14, END]),
    "2, 3, 1": ({"batch_size": 44, "request": None}, [None, 3, 12, None, END]),
    "3, 2, 1": ({"batch_size": 35}, [None, None, 2, 20, END]),
    "held back: 1, 3": ({"batch_size": 44, "epochs": None}, [4, None, END, None, None]),
}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    folders = {name: tmp_path_factory.mktemp("run") for name in RUNS}
    for name, (keys, _) in RUNS.items():
        train = dict(keys)
        data = {"eval": None, "request": train.pop("request", "request")}
        path = runs.write_job(folders[name], "coarse", **train)
        path.write_text(jobs.dump(jobs.load(path, {"data": data})))
    for turn, size in enumerate(GROUP_SIZES):
        stops = {folders[name]: steps[turn] for name, (_, steps) in RUNS.items() if steps[turn]}
        if size == 1:
            for folder, step in stops.items():
                resuming.go_on(folder, step, workers.Group())
        else:
            arguments = [f"{folder}:{step}" for folder, step in stops.items()]
            assert workers.launch([sys.executable, "-m", resuming.__name__, *arguments], size) == 0
        for folder, step in stops.items():
            assert step == END or runs.saved_steps(folder / "out") == step + 1
    return folders


@pytest.mark.parametrize("name", RUNS)
def test_each_row_is_trained_once(folders, name):
    """Every row has an id of its own, which counts how often it was met."""
    loop = runs.new_loop(folders[name] / "job.yaml", folders[name] / "out")
    state = loop.state
    assert state.finished
    rows = keyed_rows(loop.step, "row")
    every_row = np.unique(light.ops.hash_bucket(np.arange(runs.ROWS), KEYS))
    np.testing.assert_array_equal(rows["key"], every_row)
    assert set(rows["uses"]) <= {1, state.best_epoch}  # held-back rows are learnt once
    assert {epoch.rows + (state.held_back_rows or 0) for epoch in state.epochs} == {runs.ROWS}
