import numpy as np
import pytest

import light
from tests.data.logs import write_rows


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
