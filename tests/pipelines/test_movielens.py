import subprocess
import sys
from pathlib import Path

import pytest

import light.data
from light import job

SCRIPT = Path(__file__).parents[2] / "pipelines/movielens.py"
FILMS = """movieId,title,genres
1,"One, The (1995)",Drama|Noir
2,Two,Drama
3,Three (2001),Drama
"""
RATINGS = """userId,movieId,rating,timestamp
7,3,2.0,6000
7,1,4.0,600
7,2,5.0,610
8,1,3.5,900
8,2,4.5,9000
"""


@pytest.mark.parametrize("file_format", ["parquet", "tfrecord"])
def test_histories_strictly_precede_each_request(tmp_path, file_format):
    (tmp_path / "movies.csv").write_text(FILMS)
    (tmp_path / "ratings.csv").write_text(RATINGS)
    command = [sys.executable, SCRIPT, tmp_path, tmp_path / "log", "--format", file_format]
    subprocess.run(command, check=True, capture_output=True)

    data = job.load(tmp_path / "log/job.yaml").data
    train = light.data.sample(data.train).to_pydict()
    assert train["request_id"] == [0, 0, 1, 2]
    assert train["item_id"] == [1, 2, 1, 3]
    assert train["clicked"] == [1, 1, 0, 0]
    assert [liked or [] for liked in train["liked_item"]] == [[], [], [], [1, 2]]
    assert train["user_like_rate"] == [None, None, None, 1]
    assert train["year"] == [1995, None, 1995, 2001]
    assert light.data.sample(data.eval)["timestamp"].to_pylist() == [9000]
