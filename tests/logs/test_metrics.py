import numpy as np
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from light.logs.metrics import measure


@pytest.mark.parametrize("seed", range(5))
def test_equals_scikit_learn(seed):
    random = np.random.default_rng(seed)
    scores = random.uniform(0.05, 0.95, 500).round(1)
    labels = (random.random(500) < scores).astype(np.float32)
    weights, users = random.uniform(0.1, 3, 500), random.integers(80, size=500)
    metrics = measure(labels, scores, weights, users)

    assert metrics.auc == pytest.approx(roc_auc_score(labels, scores, sample_weight=weights))
    assert metrics.log_loss == pytest.approx(log_loss(labels, scores, sample_weight=weights))
    assert metrics.calibration == pytest.approx(weights @ scores / (weights @ labels))
    mixed = [users == user for user in set(users) if len(set(labels[users == user])) == 2]
    aucs = [
        roc_auc_score(labels[rows], scores[rows], sample_weight=weights[rows]) for rows in mixed
    ]
    sizes = [weights[rows].sum() for rows in mixed]
    assert metrics.user_auc == pytest.approx(np.average(aucs, weights=sizes))


def test_one_class_has_a_loss_but_no_auc():
    metrics = measure(np.zeros(4), np.full(4, 0.5))
    assert (metrics.auc, metrics.calibration) == (None, None)
    assert metrics.log_loss == pytest.approx(np.log(2))


def test_rows_without_a_user_are_not_one_user():
    labels, scores = np.array([0, 1, 0, 1]), np.array([0.1, 0.9, 0.9, 0.1])
    assert measure(labels, scores, users=np.array([7, 7, -1, -1])).user_auc == 1
