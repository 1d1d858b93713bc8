"""From a log as teams keep it to the clean log's model, through the commands."""

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf

from light.errors import InputError
from light.export.manifest import Manifest
from light.predict import predict
from tests.data.logs import frame_starts, sequence_example, write_records, write_table
from tests.train.untidy import clicks, rows_of, scores, train, with_history

HISTORY = ["--label", "clicked", "--request", "request_id", "--epochs", 1, "--model", "din"]
SMALL = ["--label", "clicked", "--epochs", 1, "--model", "coarse"]


def as_cells(form, format):
    return lambda path, log: write_table(
        path, log | {"hist_item": map(form, log["hist_item"])}, format
    )


def as_feature_list(path, log):
    rows = pa.table(log).to_pylist()
    steps = [{"hist_item": row.pop("hist_item")} for row in rows]
    return write_records(path, map(sequence_example, rows, steps))


FORMS = {
    "joined in parquet": as_cells(lambda ids: "|".join(map(str, ids)), "parquet"),
    "hashes in tfrecord": as_cells(lambda ids: "#".join(map(str, ids)), "tfrecord"),
    "numpy 2 in csv": as_cells(lambda ids: str(list(np.array(ids))), "csv"),
    "zeros after in orc": as_cells(lambda ids: ids + [0] * (100 - len(ids)), "orc"),
    "feature list": as_feature_list,
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    # The float32 of TFRecord holds these exactly.
    log = with_history() | {"price": np.round(with_history()["price"] * 4) / 4}
    log = dict(sorted(log.items()))  # as an Example's features are
    path = write_table(folder / "log", log, "parquet")
    train(folder / "run", "--data", path, *HISTORY)
    return log, folder / "run", scores(folder / "run", path)["score"].to_numpy()


@pytest.mark.parametrize("form", FORMS)
def test_a_history_in_any_form_gives_the_clean_model(clean, tmp_path, form):
    log, run, expected = clean
    path = FORMS[form](tmp_path / "log", log)
    np.testing.assert_allclose(scores(run, path)["score"], expected, atol=1e-6)
    _, job = train(tmp_path / "run", "--data", path, *HISTORY)
    assert (job.features["hist_item"].group, job.features["hist_item"].like) == (
        "history",
        "item_id",
    )
    np.testing.assert_allclose(scores(tmp_path / "run", path)["score"], expected, atol=1e-5)


def test_a_list_of_structs_is_a_history(clean, tmp_path):
    log = {"clicked": None, "events": None} | clean[0]
    log["events"] = [[{"item": id} for id in ids] for ids in log.pop("hist_item")]
    path = write_table(tmp_path / "log", log, "parquet")
    train(tmp_path / "run", "--data", path, *HISTORY)
    np.testing.assert_allclose(scores(tmp_path / "run", path)["score"], clean[2], atol=1e-5)


def test_each_score_says_which_row_it_is_for(clean, tmp_path):
    log, run, expected = clean
    log = log | {"score": np.arange(3001), "note": ["7"] * 3000 + ["x"]}
    parts = {"b": range(1205), "a": range(1205, 3001)}
    files = []
    for name, rows in parts.items():
        part = {key: list(column[rows.start : rows.stop]) for key, column in log.items()}
        files.append(write_table(tmp_path / name, part, "tsv"))
    for given in files, tmp_path:
        table = scores(run, given, keep=["score", "note"]).to_pydict()
        places = [
            parts[file[-1]][row] for file, row in zip(table["file"], table["row"], strict=True)
        ]
        assert table["log.score"] == places
        assert table["note"] == [log["note"][place] for place in places]
        np.testing.assert_allclose(table["score"], expected[places], atol=1e-6)
    with pytest.raises(InputError, match='no column "nope"'):
        scores(run, files, keep=["nope"])


@pytest.mark.parametrize("format", ["parquet", "tfrecord"])
def test_predict_names_the_file_that_lacks_a_column(clean, tmp_path, format):
    log = dict(clean[0])
    write_table(tmp_path / "day1", log, format)
    write_table(tmp_path / "day2", {"ad_id": log.pop("item_id"), **log}, format)
    with pytest.raises(InputError, match='day2 has no column "item_id"'):
        predict(clean[1], tmp_path, clean[1] / "scores.parquet")


def test_predict_does_not_keep_the_csv_settings_of_training(tmp_path):
    log = clicks(601)
    lines = write_table(tmp_path / "headed", log, "tsv").read_text().splitlines(keepends=True)
    (tmp_path / "bare").write_text("".join(lines[1:]))
    (tmp_path / "unlabelled").write_text("".join(n.rpartition("\t")[0] + "\n" for n in lines[1:]))
    (tmp_path / "job.yaml").write_text(
        f'data: {{train: bare, delimiter: "\\t", names: [{", ".join(log)}]}}\n'
        "features: {item_id: {group: ad, kind: id, buckets: 999}, price: {group: ad, kind: number}}"
    )
    train(tmp_path / "run", tmp_path / "job.yaml", *SMALL)
    backwards = dict(reversed(log.items()))
    others = [write_table(tmp_path / format, backwards, format) for format in ("csv", "parquet")]
    expected = scores(tmp_path / "run", tmp_path / "bare")["score"]
    for path in tmp_path / "headed", tmp_path / "unlabelled", *others:
        assert scores(tmp_path / "run", path)["score"] == expected


@pytest.mark.parametrize(
    "layout", ["clicks in a file of their own", "one sorted gzip", "in passes"]
)
def test_a_log_that_is_ordered_by_label(tmp_path, monkeypatch, layout):
    log = clicks(250_007)
    order, count = np.argsort(-log["clicked"], kind="stable"), log["clicked"].sum()
    if layout == "one sorted gzip":
        path = write_table(tmp_path / "log/all", rows_of(log, order), "csv")
        path.write_bytes(pa.compress(path.read_bytes(), "gzip", asbytes=True))
    else:
        write_table(tmp_path / "log/clicks", rows_of(log, order[:count]), "parquet")
        write_table(tmp_path / "log/others", rows_of(log, order[count:]), "parquet")
    if layout == "in passes":
        monkeypatch.setattr("light.logs.mixing.WINDOW_BYTES", 1)
    unseen = write_table(tmp_path / "eval", clicks(20_000, 9), "parquet")
    metrics, _ = train(tmp_path / "run", "--data", tmp_path / "log", "--eval", unseen, *SMALL)
    assert metrics["examples"] == 250_007
    assert metrics["calibration"] == pytest.approx(1, abs=0.1)
    assert metrics["auc"] > 0.77


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_a_guess_loses_no_signal(tmp_path, format):
    """Clicks follow a city that is coded like a count, and an amount that is spread like an id."""

    def log(rows, seed):
        random, appeal = np.random.default_rng(seed), np.random.default_rng(99).normal(size=300)
        city, amount = random.integers(300, size=rows), random.integers(10**8, size=rows)
        odds = np.exp(1.5 * appeal[city] + 6 * (amount / 10**8 - 0.5))
        guests = np.where(random.random(rows) < 0.02, "guest", city.astype(str))
        return {
            "c1": (city + 1) ** 2,
            "c2": amount,
            "c3": guests,
            "clicked": random.random(rows) < odds / (1 + odds),
        }

    paths = [write_table(tmp_path / str(n), log(20_003, n), format) for n in range(2)]
    flags = ["--data", paths[0], "--eval", paths[1], "--label", "clicked", "--model", "coarse"]
    metrics, job = train(tmp_path / "run", *flags, "--epochs", 2)
    kinds = {name: (feature.kind, feature.both) for name, feature in job.features.items()}
    assert kinds == {"c1": ("number", True), "c2": ("id", True), "c3": ("id", True)}
    assert metrics["auc"] > 0.85
    serve = tf.saved_model.load(str(tmp_path / "run/model/1")).signatures["serving_default"]
    inputs = {"c1": [4.0, 4.5, np.nan], "c2": [5, 9 * 10**7, -(2**63)], "c3": ["7", "guest", ""]}
    odd = inputs | {"c2": pa.array([5, 9 * 10**7, None])}
    served = serve(**inputs | {"c2": tf.constant(inputs["c2"], tf.int64)})["score"]
    path = write_table(tmp_path / "odd", odd, "parquet")
    np.testing.assert_allclose(scores(tmp_path / "run", path)["score"], served, atol=1e-5)


def test_the_daily_command_keeps_the_input_types(tmp_path):
    day1, day2 = clicks(), clicks(seed=2)
    day2["item_id"] = day2["item_id"].astype(str)
    for log in day1, day2:
        log["clicked"] = 2 * log["clicked"] - 1
    paths = [
        write_table(tmp_path / f"day{n}", log, "parquet") for n, log in enumerate([day1, day2])
    ]
    train(tmp_path / "run1", "--data", paths[0], *SMALL)
    train(tmp_path / "run2", "--data", paths[1], "--init-from", tmp_path / "run1")
    assert Manifest.read(tmp_path / "run2/model/1").inputs["item_id"].dtype == "int64"


def test_a_job_file_with_notation_left_open_resumes(tmp_path):
    log = with_history(601)
    FORMS["joined in parquet"](tmp_path / "log", log | {"clicked": 2 * log["clicked"] - 1})
    (tmp_path / "job.yaml").write_text(
        "data: {train: log}\nfeatures:\n  item_id: {group: ad, kind: id, buckets: 1009}\n"
        "  hist_item: {group: history, like: item_id}"
    )
    train(tmp_path / "run", tmp_path / "job.yaml", *HISTORY)
    metrics, job = train(tmp_path / "run", tmp_path / "job.yaml", *HISTORY, "--epochs", 2)
    assert (metrics["examples"], job.features["hist_item"].separator) == (2 * 601, "|")


def test_a_damaged_record_can_be_skipped(tmp_path):
    path = write_table(tmp_path / "log", clicks(601), "tfrecord")
    data = bytearray(path.read_bytes())
    data[frame_starts(data)[7] + 14] ^= 1
    path.write_bytes(data)
    (tmp_path / "job.yaml").write_text(
        "data: {train: log, on_corrupt: skip}\nfeatures: {price: {group: ad, kind: number}}"
    )
    assert train(tmp_path / "run", tmp_path / "job.yaml", *SMALL)[0]["examples"] == 600
