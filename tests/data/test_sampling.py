import gzip

import numpy as np
import pyarrow as pa
import pytest

import light
from tests.data.logs import FORMATS, write_rows, write_table


def test_examples_become_columns(tmp_path):
    write_rows(tmp_path / "0", [{"id": 1, "x": 0.5, "seen": 3}, {"id": 2, "never": None}], "gzip")
    write_rows(tmp_path / "1", [{"id": "b", "x": 2, "seen": [4, 5]}])
    assert light.data.sample(tmp_path).to_pydict() == {
        "id": ["1", "2", "b"],
        "never": [None] * 3,
        "seen": [[3], None, [4, 5]],
        "x": [0.5, None, 2.0],
    }
    assert light.data.sample(tmp_path, 2, columns=["x", "no"]).to_pydict() == {"x": [0.5, 2.0]}


@pytest.mark.parametrize("kind", ["plain", "gzip", "parquet", "csv"])
def test_samples_and_estimates_cover_all_files(tmp_path, kind):
    rng = np.random.default_rng(0)
    for index in range(3):
        rows = [{"file": index, "text": rng.bytes(400).hex()} for _ in range(3000)]
        write_rows(tmp_path / str(index), rows, kind)
    assert light.data.sample(tmp_path, 30)["file"].to_pylist() == [0] * 10 + [1] * 10 + [2] * 10
    assert light.data.estimate_rows(tmp_path) == pytest.approx(9000, 0.1)


@pytest.mark.parametrize("format", FORMATS)
def test_a_sample_spans_one_sorted_file(tmp_path, format):
    write_table(tmp_path / "log", {"i": range(50_021), "y": np.arange(50_021) < 15_000}, format)
    sample = light.data.sample(tmp_path, 2_000).to_pydict()
    assert len(sample["i"]) == 2_000
    assert sample["i"] == sorted(sample["i"])
    assert np.mean(sample["y"]) == pytest.approx(0.3, abs=0.03)
    assert np.mean(np.diff(sample["i"]) == 1) > 0.9


@pytest.mark.parametrize("format", ["parquet", "csv", "tfrecord"])
def test_mostly_empty_parts(tmp_path, format):
    for part in range(40):
        numbers = {3: range(1500), 20: range(1500, 3000)}.get(part, [])
        columns = {"i": pa.array(numbers, pa.int64()), "j": pa.array(numbers, pa.int64())}
        path = write_table(tmp_path / f"part-{part:05}", columns, format)
        if format == "tfrecord":
            path.write_bytes(gzip.compress(path.read_bytes()))
    assert light.data.sample(tmp_path)["i"].to_pylist() == list(range(3000))
    assert light.data.estimate_rows(tmp_path) == pytest.approx(3000, 0.5)


def test_files_that_drift_apart(tmp_path):
    days = [
        {
            "itemId": [1],
            "y": [1],
            "events": [[{"id": 1}]],
            "m": pa.array([[(1, 2)]], pa.map_(pa.int8(), pa.int8())),
        },
        {"itemid": [2], "y": [True], "events": [[{"id": "x", "weight": 1.0}]], "m": [3]},
    ]
    for day, columns in enumerate(days):
        write_table(tmp_path / str(day), columns, "parquet")
    assert light.data.sample(tmp_path).drop_columns("m").to_pydict() == {
        "itemId": [1, 2],
        "y": [1, 1],
        "events.id": [["1"], ["x"]],
        "events.weight": [None, [1.0]],
    }
