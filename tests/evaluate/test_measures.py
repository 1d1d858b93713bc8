import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from light.evaluate import spill, tally
from light.evaluate.intervals import FOLDS
from light.evaluate.measures import Measures, compared, record_type
from light.evaluate.spill import Spill
from tests.evaluate.oracle import expected


def log(seed, users=60, rows=1501):
    """Each of two models is wrong about each user in a way of its own, so they are equally good."""
    random = np.random.default_rng(seed)
    records = np.zeros(rows, record_type(2, 0))
    records["request"] = request = np.sort(random.integers(rows // 4, size=rows))
    user = random.integers(users, size=rows)[request]
    records["user"] = random.integers(2**63, size=users)[user]
    records["fold"], records["weight"] = records["user"] % FOLDS, 1
    logits = random.normal(size=rows)
    records["label"] = random.logistic(size=rows) < logits
    slopes, offsets = random.normal([[[1]], [[0]]], 0.7, size=(2, users, 2))[:, user]
    records["scores"] = 1 / (1 + np.exp(-logits[:, None] * slopes - offsets))
    return records


def measured(folder, records, pieces=1):
    rows = Spill(folder, records.dtype)
    cuts = np.searchsorted(records["request"], np.arange(1, pieces) * len(records) / 4 // pieces)
    for piece in np.split(records, cuts):
        rows.add(piece)
    return compared([Measures(rows, 0), Measures(rows, 1)])


@pytest.mark.parametrize("part_rows", [spill.PART_ROWS, 37])
def test_equals_scikit_learn_in_parts_of_any_size(tmp_path, monkeypatch, part_rows):
    monkeypatch.setattr(spill, "PART_ROWS", part_rows)
    records = log(0, users=23, rows=701)
    records["scores"] = records["scores"].clip(0.1, 0.9).round(1)  # ties
    records["weight"] = np.random.default_rng(0).uniform(0.1, 3, len(records))
    records["user"][records["request"] % 5 == 0] = -1
    found = measured(tmp_path, records, pieces=13)
    columns = [records[name] for name in ("request", "user", "weight")]
    for own, scores in zip((found, found["other"]), records["scores"].T, strict=True):
        wanted = expected(records["label"], scores, *columns)
        assert {key: own[key] for key in wanted} == pytest.approx(wanted, abs=1e-9)
    assert found["difference"]["ndcg"]["value"] == found["ndcg"] - found["other"]["ndcg"]
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize(("middle", "spread"), [(0, 2), (-9, 1), (-3, 1e-3)])
def test_more_scores_than_levels_hardly_move_the_auc(monkeypatch, middle, spread):
    monkeypatch.setattr(tally, "LEVELS", 4001)
    random, counted = np.random.default_rng(0), tally.Tally()
    signal = random.normal(size=50_003)
    labels = (random.logistic(size=len(signal)) < signal).astype(np.uint8)
    scores = (1 / (1 + np.exp(-middle - spread * signal))).astype(np.float32)
    for rows in np.array_split(np.arange(len(signal)), 7):
        counted.add(labels[rows], scores[rows], np.ones(len(rows)))
    assert counted.auc() == pytest.approx(roc_auc_score(labels, scores), abs=1e-5)
    assert counted.placements(labels, scores)[labels == 1].mean() == pytest.approx(counted.auc())
    curve = counted.curve()
    assert sum(p["share"] * p["score"] for p in curve) == pytest.approx(scores.mean(), rel=1e-4)
    assert sum(p["share"] * p["click_rate"] for p in curve) == pytest.approx(labels.mean())


def test_intervals_cover_the_truth_though_rows_of_a_user_are_alike(tmp_path):
    def coverage(logs):
        gaps = [measured(tmp_path, records)["difference"] for records in logs]
        return {k: np.mean([g[k]["low"] <= 0 <= g[k]["high"] for g in gaps]) for k in gaps[0]}

    logs = [log(seed) for seed in range(200)]
    assert all(0.9 <= share <= 0.99 for share in coverage(logs).values())
    for records in logs:
        records["fold"] = np.arange(len(records))
    assert coverage(logs)["auc"] < 0.9


def test_what_is_undefined_is_none(tmp_path):
    records = log(0, users=1, rows=21)
    assert measured(tmp_path, records)["difference"]["auc"]["low"] is None
    records["label"] = 0
    found = measured(tmp_path, records)
    assert [key for key, gap in found["difference"].items() if gap] == ["log_loss"]
    assert (found["auc"], found["calibration"], found["ndcg"]) == (None, None, None)
