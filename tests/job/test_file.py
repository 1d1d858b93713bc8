import subprocess
import sys
from pathlib import Path

import pytest

from light import job
from light.errors import InputError

JOB = """\
data: {train: "logs/train-*", eval: "logs/eval-*", label: clicked, request: request_id}
features:
  user_id:      {group: user, kind: id, buckets: 1000003}
  hour:         {group: context, kind: number}
  item_id:      {group: ad, kind: id, buckets: 1000003}
  tags:         {group: ad, kind: ids, buckets: 10007, length: 30}   # pooled by mean
  slot:         {group: bias, kind: id, buckets: 16}
  liked_item:   {group: history, like: item_id}
  organic_item: {group: organic, like: item_id}
model: {kind: pcdf, dim: 16, hidden: [128, 64], long: 1024, short: 50}
train: {batch_size: 2048, epochs: 3, optimizer: adagrad, seed: 0}
"""


@pytest.fixture
def load(tmp_path):
    def load(text, **overrides):
        (tmp_path / "job.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return job.load(tmp_path / "job.yaml", overrides)

    return load


def test_paths_are_relative_to_the_file_and_urls_stay(load, tmp_path):
    loaded = load(JOB.replace('"logs/eval-*"', "[hdfs://host/eval, /logs/eval]"))
    assert loaded.data.train == [str(tmp_path / "logs/train-*")]
    assert loaded.data.eval == ["hdfs://host/eval", "/logs/eval"]


def test_overrides_win_and_leave_the_rest(load):
    train = load(JOB, train={"epochs": 7}).train
    assert (train.epochs, train.batch_size) == (7, 2048)


def test_dump_loads_again(load):
    assert load(job.dump(load(JOB))) == load(JOB)


@pytest.mark.parametrize("name", ["on", "007", "no", "1e3", "größe", "a: b", "null"])
def test_any_column_name_survives(load, name):
    loaded = load(JOB.replace("hour:", f'"{name}":' if name in ("a: b", "null") else f"{name}:"))
    assert name in load(job.dump(loaded)).features


def test_files_as_editors_save_them(load):
    clean = load(JOB)
    assert load(b"\xef\xbb\xbf" + JOB.replace("\n", "\r\n").encode()) == clean
    assert load(JOB.encode("utf-16")) == clean
    assert load(f"---\n\n{JOB}\n\n") == clean


def test_anchors_and_merges(load):
    text = JOB.replace("user_id:      {", "user_id: &id {").replace(
        "item_id:      {group: ad, kind: id, buckets: 1000003}", "item_id: {<<: *id, group: ad}"
    )
    assert load(text) == load(JOB)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("epochs", "epoch", 'unknown key train.epoch. Did you mean "epochs"'),
        ("features:", "feature:", 'Did you mean "features"'),
        ("length: 30", "lenght: 30", 'features.tags.lenght. Did you mean "length"'),
        ("dim: 16", "epochs: 3", 'Did you mean "train.epochs"'),
        (" label: clicked,", "", "data.label is missing"),
        ("epochs: 3", "epochs: 0", 'train.epochs is "0", but it should be greater than 0'),
        ("kind: number", "kind: float", "should be 'id', 'ids' or 'number'"),
        ("history, like: item_id", "history, like: item", '"item", which is not an id feature'),
        (
            "buckets: 16",
            "buckets: 16, like: item_id",
            "features.slot: ids take buckets .* not both",
        ),
        (
            "buckets: 16",
            "buckets: 16, max_rows: 9",
            "features.slot: min_count and max_rows are for",
        ),
        ("buckets: 16", "min_count: 0", "features.slot.min_count is .* greater than 0"),
        ("hour:", "user_id:", 'line 4: "user_id" is given twice'),
        ("  hour", "\thour", "line 4: .*tab"),
        ("label: ", "label:\N{NO-BREAK SPACE}: :", "no-break spaces"),
        ("label:", "user: tags, label:", "not one id a row"),
        ("hour:", "clicked:", "cannot also be a feature"),
        ("kind: pcdf", "kind: sim", "sim needs model.category"),
        ("kind: pcdf", "category: tags", "no history column is like it"),
        ("data:", "version: 2\ndata:", "newer Light"),
    ],
)
def test_mistakes_are_named(load, old, new, message):
    with pytest.raises(InputError, match=f"job.yaml.*{message}"):
        load(JOB.replace(old, new))


def test_files_that_are_no_job(load):
    merges = "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60))
    for content in ["", "- a", "[" * 100_000, "#" * 2_000_000, b"\x1f\x8b\x08\xff"]:
        with pytest.raises(InputError, match=r"job\.yaml"):
            load(content)
    with pytest.raises(InputError, match="unknown key"):
        load("a0: &a0 {x: 1}\n" + merges)


@pytest.mark.parametrize("path", sorted(Path(__file__).parents[2].glob("pipelines/*.yaml")))
def test_ready_job_files_load(path):
    assert job.load(path).features


def test_imports_no_tensorflow():
    code = "import sys, light.job; sys.exit('tensorflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
