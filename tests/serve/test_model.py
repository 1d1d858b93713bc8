import numpy as np
import pytest
import tensorflow as tf

from light.export.manifest import Manifest
from light.serve.layout import Layout
from light.serve.options import Options
from light.serve.refusals import Deadline, Refusal
from light.serve.repository import Repository
from tests.serve.conftest import FEATURES, export
from tests.serve.servers import request


def loaded(folder, kind, features):
    """A function from a signature's name and raw values to its outputs."""
    export(folder / "1", kind=kind, features=features)
    repository = Repository(Options(folder, part_size=4))
    repository.poll()

    def predict(name, given):
        signature = repository.current.signature(name)
        given = given | {"cache_key": np.array(b"k", object)}
        inputs = {key: np.asarray(given[key]) for key in signature.inputs if key in given}
        return repository.current.predict(signature, inputs, Deadline.after(60))

    return predict


@pytest.mark.parametrize(
    ("kind", "left_out"),
    [("sim", ()), ("eta", ()), ("coarse", ()), ("pcdf", ("seen", "dwell", "user"))],
)
def test_every_kind_scores_a_request_as_it_does_a_batch(tmp_path, kind, left_out):
    features = {name: f for name, f in FEATURES.items() if name not in (*left_out, "tags")}
    predict = loaded(tmp_path, kind, features)
    batched = tf.saved_model.load(str(tmp_path / "1"))
    for history in (0, 80):
        inputs = request(history=history)
        hashed, batch = inputs | predict("hash", inputs), {}
        for name, feature in features.items():
            batch[name] = tf.reshape(hashed[name], [-1])
            if feature["group"] in ("history", "organic"):
                batch[name] = tf.RaggedTensor.from_row_starts(batch[name], np.array([0]))
        assert predict("prepare", inputs) == {}
        expected = batched.score_batch(batch, tf.constant([0, 7], tf.int64))
        np.testing.assert_allclose(predict("rank", inputs)["score"], expected, atol=1e-5)


def test_a_bid_may_also_be_a_feature(tmp_path):
    predict = loaded(tmp_path, "din", {"item": FEATURES["item"], "bid": FEATURES["price"]})
    inputs = request() | {"bid": request()["price"]}
    inputs["bid"][0] = np.nan
    ranked = predict("rank", inputs)
    assert ranked["order"].tolist() == np.argsort(-ranked["score"] * inputs["bid"]).tolist()
    assert ranked["order"][-1] == 0


def test_only_what_hash_takes_must_be_a_bucket(exports):
    layout = Layout(Manifest.read(exports / "1"), hashed=["user"], max_candidates=9)
    layout.check_buckets({"user": np.array(100), "tags": np.array([10**12])})
    with pytest.raises(Refusal, match="below 101"):
        layout.check_buckets({"user": np.array(101)})
