"""What earlier releases stored still predicts, serves, resumes, follows and starts a new run.

An archive holds small runs, some rows, and what the release that wrote it gave for them. Never
write one again: add one for a new format, with runs.py. Use only names that the manual shows.
"""

import json
import re
import shutil
import subprocess
import sys
import time
from http.client import HTTPConnection
from itertools import groupby
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import light
from tests.stored import runs

ARCHIVES = {
    "format-1-runs": list(runs.RUNS),
    "format-2-runs": ["pcdf-own-layers", "eta-following"],
}
RUNS = [(archive, name) for archive, names in ARCHIVES.items() for name in names]
FIRST = ("format-1", "run")  # it came without its log
EXPORTS = [FIRST, *RUNS]

SCORED = 1e-5
TRAINED = 2e-5  # processors round differently, and steps add that up


def each(stored_runs):
    return pytest.mark.parametrize(("archive", "name"), stored_runs)


@pytest.fixture
def stored(archive, name, tmp_path, monkeypatch):
    """Unpacks into the current folder. Gives what the old release gave for the run."""
    shutil.unpack_archive(Path(__file__).with_name(f"{archive}.tar.xz"), tmp_path)
    monkeypatch.chdir(tmp_path)
    if (archive, name) == FIRST:
        return {"stored": {"scores": pq.read_table("scores.parquet")["score"].to_pylist()}}
    return json.loads(Path("results.json").read_text())[name]


@pytest.fixture(scope="module")
def serve(tmp_path_factory):
    """One server for all. To call with an export: it gives the address and the version there."""
    folder = tmp_path_factory.mktemp("served")
    (folder / "model").mkdir()
    command = [sys.executable, "-m", "light", "serve", folder / "model", "--poll", "0.05"]
    command += ["--port", "0", "--rest-port", "0"]
    server = addresses = None

    def is_loaded(version):
        connection = HTTPConnection(addresses[2], timeout=runs.PATIENCE)
        connection.request("GET", f"/v1/models/light/versions/{version}/metadata")
        status = connection.getresponse().status
        connection.close()
        return status == 200

    def add(export):
        nonlocal server, addresses
        version = runs.newest(folder / "model") + 1
        shutil.copytree(export, folder / "next").rename(folder / f"model/{version}")
        if server is None:
            server = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=folder)
            addresses = re.match(r"gRPC on (\S+), REST on http://(\S+)", server.stdout.readline())
        give_up = time.monotonic() + runs.PATIENCE
        while not is_loaded(version):
            assert time.monotonic() < give_up, "The server did not load the export."
            time.sleep(0.05)
        return addresses[1], version

    yield add
    if server:
        server.kill()
        server.communicate()


def requests_of(name):
    """For each request of rows.parquet, what its rows share and a list for each ad column."""
    features = runs.fields_of(name)["features"]
    shared = [column for column, f in features.items() if f["group"] not in ("ad", "bias")]
    ads = [column for column, f in features.items() if f["group"] == "ad"]
    for _, group in groupby(pq.read_table("rows.parquet").to_pylist(), lambda r: r["request_id"]):
        rows = list(group)
        yield {c: rows[0][c] for c in shared}, {c: [row[c] for row in rows] for c in ads}


def tensor(values, dtype):
    missing = {tf.string: "", tf.int64: -(2**63), tf.float32: np.nan}[dtype]
    if isinstance(values, list):
        return tf.constant([missing if value is None else value for value in values], dtype)
    return tf.constant(missing if values is None else values, dtype)


def assert_close(scores, result, tolerance=SCORED):
    np.testing.assert_allclose(scores, result["scores"], rtol=0, atol=tolerance)


@each(EXPORTS)
def test_the_export_predicts(stored, name):
    assert_close(runs.scores_of(f"{name}/model"), stored["stored"])


@each(EXPORTS)
def test_the_export_scores_in_stock_tensorflow(stored, name):
    model, scores = tf.saved_model.load(f"{name}/model/1"), []
    signature = model.signatures["serving_default"]
    specs = signature.structured_input_signature[1]
    for shared, ads in requests_of(name):
        inputs = shared | ads
        for column, lists in ads.items():
            if f"{column}_lengths" in specs:
                inputs[column] = [value for values in lists for value in values]
                inputs[f"{column}_lengths"] = list(map(len, lists))
        answer = signature(**{key: tensor(inputs[key], spec.dtype) for key, spec in specs.items()})
        scores.extend(answer["score"].numpy())
    assert_close(scores, stored["stored"])


@each(EXPORTS)
def test_the_export_is_served(stored, name, serve):
    address, version = serve(f"{name}/model/1")
    with light.serve.Client(address, timeout=runs.PATIENCE) as client:
        rankings = [client.rank("key", shared, ads.copy) for shared, ads in requests_of(name)]
    assert {ranking.version for ranking in rankings} == {version}
    assert_close(np.concatenate([ranking.score for ranking in rankings]), stored["stored"])


@each(EXPORTS)
def test_the_run_is_loaded_as_keras(stored, name):
    assert_close(
        light.train.load(name, runs.layers_of(name)).score("rows.parquet"), stored["stored"]
    )
    if runs.layers_of(name):
        with pytest.raises(ValueError, match="its weights do not fit one without layers"):
            light.train.load(name)


@pytest.mark.parametrize("way", runs.WAYS)
@each(RUNS)
def test_the_run_goes_on_as_it_did_in_its_own_release(stored, name, way):
    """Every weight, average and optimizer state in the checkpoint has a say in these scores."""
    result = runs.result_of(runs.WAYS[way](name))
    assert result["counts"] == stored[way]["counts"]
    assert_close(result["scores"], stored[way], TRAINED)


@each([FIRST])
def test_a_run_whose_log_is_gone_starts_a_new_one(stored, name):
    light.train.train(runs.job_of(name, "/proc/self/cwd/rows.parquet"), "new", init_from=name)
    by_caff05e = [0.206051, 0.451901, 0.266859, 0.360015, 0.286088, 0.20226, 0.306236, 0.296017]
    assert_close(runs.scores_of("new/model")[:8], {"scores": by_caff05e}, TRAINED)
