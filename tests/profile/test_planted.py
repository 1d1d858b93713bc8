"""The profiler names each planted bottleneck. The `advice` benchmark times its advice."""

import os
from importlib.util import find_spec
from pathlib import Path

import pytest

from benchmarks.planted import PLANTED

ADVICE = {
    "fetch": "set data.readers to 16",
    "inflate": "Store the log as Parquet",
    "dense layers": "lower model.hidden",
    "communication": "set train.batch_size to 1024",
}


@pytest.mark.parametrize("bottleneck", PLANTED)
def test_it_is_named(bottleneck, tmp_path, monkeypatch, unavailable, request):
    if bottleneck == "communication" and (os.geteuid() or not find_spec("horovod")):
        unavailable("A slow link needs root and Horovod")
    if bottleneck == "fetch":
        request.getfixturevalue("jdk")
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    with PLANTED[bottleneck](tmp_path) as planted:
        found = planted.profile(seconds=2)
    assert f"Bottleneck: {bottleneck}\n" in found["printed"]
    assert ADVICE[bottleneck] in found["printed"]
    assert f"<h1>Bottleneck: {bottleneck}</h1>" in (tmp_path / "profile.html").read_text()
    assert min(found["step"]["tables"], found["step"]["dense layers"]) > 0
