import numpy as np
import tensorflow as tf

from light.models import Architecture, ClickModel, Feature, search, sketch
from light.models.behaviours import Behaviours
from light.models.interest import matches
from light.ops.forms import FUSED


def history(lists, count=100):
    batch = {"id": tf.ragged.constant(lists, tf.int64)}
    return Behaviours.latest([Feature("id", "history")], batch, count)


def as_lists(behaviours, values):
    return tf.RaggedTensor.from_row_splits(values, behaviours.splits).to_list()


def test_the_latest_behaviours_know_their_distance_from_the_end():
    latest = history([[1, 2, 3], [], [4]], count=2)
    assert as_lists(latest, latest.columns["id"]) == [[2, 3], [], [4]]
    assert as_lists(latest, latest.distances) == [[1, 0], [], [0]]


def test_sim_finds_the_last_behaviours_of_the_ads_category():
    seen, requests = history([[5, 5, 7, 5, -1], [7]]), tf.constant([0, 0, 0, 1])
    found = search.same_category(
        seen, "id", tf.constant([5, 7, -1, 5], tf.int64), requests, 2, FUSED
    )
    assert as_lists(found, found.distances) == [[3, 1], [2], [], []]
    several = tf.ragged.constant([[7, 5], [], [-1], [1, 7]], tf.int64)
    found = search.same_category(seen, "id", several, requests, 2, FUSED)
    assert as_lists(found, found.distances) == [[2, 1], [], [], [0]]


def test_eta_finds_the_nearest_behaviours_and_prefers_late_ones():
    a, b = np.random.default_rng(0).normal(size=(2, 16)).astype(np.float32)
    vectors, targets = np.stack([a, 2 * a, b, -a, a, b]), np.stack([a, -a, a])
    seen = history([[0, 1, 2, 3, 4], [5]])
    found = search.nearest_by_simhash(seen, vectors, targets, tf.constant([0, 0, 1]), 2, FUSED)
    assert as_lists(found, found.columns["id"]) == [[4, 1], [3, 2], [5]]


def test_matches_count_the_ads_id_and_weigh_it_by_nearness():
    seen = history([[5, -1, 5], []])
    pairs = [(seen.columns["id"], tf.constant([5, -1, 5], tf.int64))]
    measures = np.expm1(matches(seen, pairs, tf.constant([0, 0, 1]), FUSED))
    np.testing.assert_allclose(measures, [[2, 1 + 1 / 3], [0, 0], [0, 0]], rtol=1e-6)


def test_the_sketch_counts_the_ads_category_in_its_own_history():
    features = (Feature("own", "ad", buckets=999), Feature("id", "history", like="own"))
    shape, vectors = Architecture(features, dim=5), tf.ones([2, 4, 5])
    ads = ClickModel(shape).pull({"own": tf.constant([130, 4 + 128, -1, 3], tf.int64)})
    state = sketch.append(ads, vectors, history([[3, 3, 3 + 127, -1, 3 + 128], [3]]))
    np.testing.assert_array_equal(sketch.memory(shape, state, None)[0], tf.ones([8, 5]))
    (measures,) = sketch.read(ads, state, tf.constant([0, 0, 0, 1], tf.int64))
    np.testing.assert_allclose(np.expm1(measures[:, 0]), [1, 0, 0, 1], rtol=1e-6)
    np.testing.assert_allclose(np.expm1(measures[:, 2] * 4), [4, 4, 4, 1], rtol=1e-6)
