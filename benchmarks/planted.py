"""Jobs with a bottleneck planted in them, and the means to follow the profiler's advice on each."""

import json
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf
import yaml

from benchmarks import cluster as clusters
from benchmarks.link import slow_hdfs

_FEATURES = {
    "item": {"group": "ad", "kind": "id", "buckets": 100_003},
    "price": {"group": "ad", "kind": "number"},
}
# A network of its own, whose only link is this slow.
_SLOW_NETWORK = [
    *("unshare", "--net", "sh", "-c"),
    'ip link set lo up && tc qdisc add dev lo root tbf rate 40mbit burst 99kb latency 1s && "$@"',
    "sh",
]


@dataclass(frozen=True)
class Planted:
    folder: Path
    settings: dict[str, Any]
    """What differs from a small job, by dotted key."""
    cure: dict[str, Any] = field(default_factory=dict)
    """The settings that follow the advice, where it names none itself."""
    wrapper: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()

    def profile(self, seconds: int) -> dict[str, Any]:
        """What `light profile` finds."""
        job = {"data": {"label": "clicked"}, "features": _FEATURES, "train": {"batch_size": 2048}}
        job["train"]["expect"] = ["perfect"]  # all files hold the same rows
        job["model"] = {"kind": "coarse", "hidden": [16]}
        for dotted, value in self.settings.items():
            section, key = dotted.split(".")
            job[section][key] = value
        (self.folder / "job.yaml").write_text(yaml.safe_dump(job))
        command = [
            *self.wrapper,
            sys.executable,
            "-m",
            "light",
            "profile",
            self.folder / "job.yaml",
        ]
        outputs = [f"--{flag}={self.folder / name}" for flag, name in _OUTPUTS.items()]
        done = subprocess.run(
            [*command, *self.flags, *outputs, f"--seconds={seconds}"],
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return json.loads((self.folder / _OUTPUTS["json"]).read_text()) | {"printed": done.stdout}

    def following(self, advice: list[str]) -> "Planted":
        named = re.search(r"set ([\w.]+) to (\d+)", advice[0])
        cure = {named[1]: int(named[2])} if named else self.cure
        return replace(self, settings=self.settings | cure)


_OUTPUTS = {"output": "profile.html", "json": "profile.json"}


def _write_log(folder: Path, files: int, rows: int, filler: Callable[[Any], bytes]) -> list[str]:
    """Writes each file as gzip TFRecord in log/, and as Parquet in parquet/."""
    random = np.random.default_rng(0)
    table = pa.table(
        {
            "clicked": random.integers(2, size=rows),
            "item": random.integers(10**9, size=rows),
            "price": random.random(rows),
            "unused": [filler(random) for _ in range(rows)],
        }
    )
    paths = []
    for name in "log", "parquet":
        (folder / name).mkdir()
    for index in range(files):
        paths.append(str(folder / "log" / f"part-{index}"))
        pq.write_table(table, folder / "parquet" / f"part-{index}")
        if index:
            Path(paths[-1]).hardlink_to(paths[0])
            continue
        with tf.io.TFRecordWriter(
            paths[0], tf.io.TFRecordOptions("GZIP", compression_level=1)
        ) as out:
            for row in table.to_pylist():
                example = tf.train.Example()
                columns = example.features.feature
                columns["clicked"].int64_list.value.append(row["clicked"])
                columns["item"].int64_list.value.append(row["item"])
                columns["price"].float_list.value.append(row["price"])
                columns["unused"].bytes_list.value.append(row["unused"])
                out.write(example.SerializeToString())
    return paths


@contextmanager
def slow_store(folder: Path) -> Iterator[Planted]:
    files = _write_log(folder, 16, 1000, lambda random: random.bytes(200))
    with slow_hdfs() as (cluster, link):
        url = cluster.url + clusters.upload(cluster, files)
        link.stream_rate = 1e6
        yield Planted(folder, {"data.train": url})


@contextmanager
def heavy_compression(folder: Path) -> Iterator[Planted]:
    files = _write_log(folder, 2, 4000, lambda random: random.bytes(4000).hex().encode())
    yield Planted(folder, {"data.train": files}, cure={"data.train": "parquet"})


@contextmanager
def heavy_model(folder: Path) -> Iterator[Planted]:
    settings = {"data.train": _write_log(folder, 2, 8000, lambda _: b"")}
    yield Planted(folder, settings | {"model.hidden": [512] * 3}, cure={"model.hidden": [128] * 3})


@contextmanager
def slow_link(folder: Path) -> Iterator[Planted]:
    settings = {"data.train": _write_log(folder, 2, 8000, lambda _: b""), "train.batch_size": 256}
    settings["model.hidden"] = [256, 128]
    yield Planted(folder, settings, wrapper=tuple(_SLOW_NETWORK), flags=("--workers=2",))


PLANTED: dict[str, Callable[[Path], AbstractContextManager[Planted]]] = {
    "fetch": slow_store,
    "inflate": heavy_compression,
    "dense layers": heavy_model,
    "communication": slow_link,
}
"""By the bottleneck that the profiler should name."""
