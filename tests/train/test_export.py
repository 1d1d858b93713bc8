import json
import shutil
import subprocess
import sys

import keras
import numpy as np
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
from sklearn.metrics import log_loss, roc_auc_score
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from light.errors import InputError
from light.export import versions
from light.export.manifest import Manifest
from light.export.skew import request_inputs
from light.predict import predict
from light.train import train

STOCK_CLIENT = """
import json, sys
sys.modules["light"] = None
import pyarrow.parquet as pq, tensorflow as tf

model = tf.saved_model.load(sys.argv[1])
serve = model.signatures["serving_default"]
specs = serve.structured_input_signature[1]
missing = {tf.string: "", tf.int64: -2**63, tf.float32: float("nan")}
log, scores = pq.read_table(sys.argv[2]), []
for start in range(0, len(log), 4):
    rows = log[start : start + 4].to_pydict()
    inputs = {name: rows[name][0] for name in ("user_id", "query", "query_category", "state")}
    inputs |= {name: rows[name][0] for name in rows if name.startswith(("liked", "organic"))}
    for column in ("item_id", "category", "brand", "price", "Seller Name"):
        name = column.replace(" ", "_")
        inputs[name] = [missing[specs[name].dtype] if v is None else v for v in rows[column]]
    inputs |= {"tags": sum(rows["tags"], []), "tags_lengths": list(map(len, rows["tags"]))}
    tensors = {name: tf.constant(value, specs[name].dtype) for name, value in inputs.items()}
    scores += serve(**tensors)["score"].numpy().tolist()
print(json.dumps(scores))
"""


@pytest.fixture(scope="module")
def export(run):
    return tf.saved_model.load(str(run.output / "model/1"))


@pytest.fixture(scope="module")
def stock_scores(run):
    command = [
        sys.executable,
        "-c",
        STOCK_CLIENT,
        run.output / "model/1",
        run.folder / "eval.parquet",
    ]
    return np.array(json.loads(subprocess.run(command, capture_output=True, check=True).stdout))


def request(run, number=1):
    manifest = Manifest.read(run.output / "model/1")
    [inputs] = request_inputs(manifest, run.eval, [4 * number, 4 * number + 4])
    return {name: tf.constant(values) for name, values in inputs.items()}


def call(export, name, tensors):
    signature = export.signatures[name]
    return signature(**{key: tensors[key] for key in signature.structured_input_signature[1]})


def test_without_light_it_gives_the_metrics(run, stock_scores):
    labels = run.eval["clicked"].to_numpy()
    assert roc_auc_score(labels, stock_scores) == pytest.approx(run.metrics["auc"], abs=1e-4)
    assert log_loss(labels, stock_scores) == pytest.approx(run.metrics["log_loss"], abs=1e-5)


def test_predict_gives_the_same_scores_in_order(run, stock_scores, tmp_path):
    pq.write_table(run.eval[:401], tmp_path / "a.parquet")
    pq.write_table(run.eval[401:], tmp_path / "b.parquet")
    assert predict(run.output / "model", f"{tmp_path}/?.parquet", tmp_path / "out/scores") == 600
    np.testing.assert_allclose(
        pq.read_table(tmp_path / "out/scores")["score"], stock_scores, atol=1e-5
    )


def test_predict_needs_only_the_features(run, stock_scores, tmp_path):
    log = tmp_path / "log.parquet"
    pq.write_table(run.eval.drop_columns(["clicked", "request_id", "slot"]), log)
    with pytest.raises(InputError, match="other than"):
        predict(run.output / "model", log, log)
    predict(run.output / "model", log, tmp_path / "scores")
    np.testing.assert_allclose(pq.read_table(tmp_path / "scores")["score"], stock_scores, atol=1e-5)


def test_predict_passes_over_rolled_back_versions(run, stock_scores, tmp_path):
    for version in "12":
        shutil.copytree(run.output / "model/1", tmp_path / "model" / version)
    (tmp_path / "model/2/saved_model.pb").write_bytes(b"withdrawn")
    versions.roll_back(tmp_path / "model")
    predict(tmp_path, run.folder / "eval.parquet", tmp_path / "scores")
    np.testing.assert_allclose(pq.read_table(tmp_path / "scores")["score"], stock_scores, atol=1e-5)


def test_no_file_holds_a_path_of_the_log_or_the_run(run):
    for path in (run.output / "model/1").rglob("*"):
        content = path.read_bytes() if path.is_file() else b""
        for secret in (run.folder.name, str(run.folder.parent), ".parquet", ".partial"):
            assert secret.encode() not in content, path


def test_the_warm_up_file_runs_every_signature_and_holds_no_row(run):
    """In a session, as TensorFlow Serving runs it."""
    version, warmed = run.output / "model/1", set()
    records = tf.data.TFRecordDataset(str(version / "assets.extra/tf_serving_warmup_requests"))
    requests = [PredictionLog.FromString(r.numpy()).predict_log.request for r in records]
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        definitions = tf.compat.v1.saved_model.load(session, ["serve"], str(version)).signature_def
        for request in requests:
            warmed.add(request.model_spec.signature_name)
            definition = definitions[request.model_spec.signature_name]
            assert set(request.inputs) == set(definition.inputs)
            feed = {}
            for name, proto in request.inputs.items():
                assert proto.dtype == definition.inputs[name].dtype
                values = feed[definition.inputs[name].name] = tf.make_ndarray(proto)
                assert set(values.flat) in ({0}, {1}, {b"0"})
            for output in session.run([each.name for each in definition.outputs.values()], feed):
                assert output.size and np.isfinite(output).all()
    assert warmed == set(definitions) - {"__saved_model_init_op"}


def test_training_again_does_not_bring_back_a_withdrawn_model(small_job, tmp_path):
    job, models = small_job(200), tmp_path / "out/model"
    train(job, tmp_path / "out")
    shutil.copytree(models / "1", models / "2")
    earlier = models / "1/assets.extra/light.json"
    earlier.write_text(json.dumps(json.loads(earlier.read_text()) | {"run": "earlier"}))
    versions.copy_to_top(versions.roll_back(models))
    train(job, tmp_path / "out")
    assert versions.servable(models) == [f"{models}/1"]


def test_inputs_have_the_promised_types_and_shapes(export):
    specs = export.signatures["serving_default"].structured_input_signature[1]
    described = {name: (spec.dtype.name, spec.shape.as_list()) for name, spec in specs.items()}
    assert described["user_id"] == ("int64", [])
    assert described["query"] == ("string", [])
    assert described["price"] == ("float32", [None])
    assert described["tags"] == ("string", [None])
    assert described["liked_item"] == described["tags_lengths"] == ("int64", [None])
    assert "slot" not in specs


@pytest.mark.parametrize("number", [0, 1])  # the first has an empty history
@pytest.mark.parametrize("form", ["", "_hashed"])
def test_chained_stages_equal_the_whole(run, export, form, number):
    tensors = request(run, number)
    whole = call(export, "serving_default", tensors)["score"]
    if form:
        tensors |= call(export, "hash", tensors)
        np.testing.assert_allclose(
            call(export, "serving_hashed", tensors)["score"], whole, atol=1e-6
        )
    for stage in ("pre", "mid", "post"):
        tensors |= call(export, stage + form, tensors)
    np.testing.assert_allclose(tensors["score"], whole, atol=1e-5)
    assert tensors["state_"].shape.rank == 2  # the column "state" keeps its name


@pytest.mark.parametrize("candidates", [0, 1, 5000])
def test_a_score_does_not_depend_on_the_other_candidates(run, export, candidates):
    tensors = request(run) | {"tags": tf.constant([], tf.string), "tags_lengths": np.zeros(4, int)}
    four = call(export, "serving_default", tensors)["score"].numpy()
    picked = np.arange(candidates) % 4
    for name in ("item_id", "category", "brand", "price", "Seller_Name", "tags_lengths"):
        tensors[name] = tf.gather(tensors[name], picked)
    np.testing.assert_allclose(
        call(export, "serving_default", tensors)["score"], four[picked], atol=1e-6
    )


@pytest.mark.parametrize("name", ["price", "liked_item", "organic_item", "tags"])
def test_columns_of_unequal_length_are_refused(run, export, name):
    tensors = request(run)
    tensors[name] = tensors[name][1:]
    with pytest.raises(tf.errors.InvalidArgumentError, match=name):
        call(export, "serving_default", tensors)


def test_layers_of_ones_own_are_trained_exported_and_predicted(small_job, tmp_path):
    job = small_job(data={"eval": small_job.write("eval", 500, seed=1)})
    metrics = train(job, tmp_path / "out", layers={"mid": keras.layers.Dense(8, "tanh")})
    predict(tmp_path / "out/model", job.data.eval, tmp_path / "scores")
    labels, scores = (
        pq.read_table(job.data.eval[0])["y"],
        pq.read_table(tmp_path / "scores")["score"],
    )
    assert roc_auc_score(labels, scores) == pytest.approx(metrics["auc"], abs=1e-4)
    assert metrics["auc"] > 0.8


def test_ids_too_large_for_int64_are_taken_as_strings(small_job, tmp_path):
    job = small_job(200, lambda log: {"item": log["item"].astype(np.uint64) + np.uint64(2**63)})
    train(job, tmp_path / "out")
    assert Manifest.read(tmp_path / "out/model/1").inputs["item"].dtype == "string"


def test_csv_lists_and_numbers_that_only_the_job_marks_are_exported(small_job, tmp_path):
    job = small_job(200, features={"tags": {"group": "ad", "kind": "ids", "buckets": 99}})
    log = pq.read_table(job.data.train[0]).to_pandas()
    log["x"] = log["item"].map("{:02d}".format)
    log.assign(tags=np.where(log["item"] % 2, "new,sale", "eco")).to_csv(job.data.train[0])
    train(job, tmp_path / "out")
    assert Manifest.read(tmp_path / "out/model/1").inputs["tags"].dtype == "string"


def test_dates_and_durations_are_exported_as_seconds(small_job, tmp_path):
    def times(log):
        return {"x": log["item"].astype("datetime64[D]"), "age": log["item"].astype("m8[ms]")}

    train(
        small_job(200, times, features={"age": {"group": "ad", "kind": "number"}}), tmp_path / "out"
    )
    assert Manifest.read(tmp_path / "out/model/1").inputs["age"].dtype == "float32"


def test_an_export_that_disagrees_with_the_trainer_is_not_published(small_job, tmp_path):
    across_rows = keras.layers.Lambda(lambda units: units - tf.reduce_mean(units, axis=0))
    with pytest.raises(InputError, match="not published"):
        train(small_job(), tmp_path / "out", layers={"mid": across_rows})
    assert not list((tmp_path / "out").rglob("saved_model.pb"))
    assert not (tmp_path / "out/metrics.json").exists()
