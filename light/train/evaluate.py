"""Scores rows as the export will, and measures the scores."""

import math
from collections.abc import Callable, Mapping
from itertools import takewhile
from typing import Any

import numpy as np
import tensorflow as tf

import light.data
from light.job import Job
from light.models import ClickModel
from light.train import log
from light.train.metrics import Metrics, measure
from light.workers import Team

BATCH_SIZE = 2_048
_NO_ROWS = [np.zeros(0, dtype) for dtype in (np.float32, np.float32, np.float32, np.int64)]


def probabilities(job: Job, logits: tf.Tensor) -> tf.Tensor:
    """Click probabilities in real traffic, of which the log kept only some of the non-clicks."""
    return tf.sigmoid(logits + math.log(job.data.negative_rate))


def batch_scorer(job: Job, model: ClickModel) -> Any:
    """A function from a batch's scored features and request splits to the export's scores."""
    return tf.function(
        lambda features, splits: probabilities(job, model.call(features, splits)),
        input_signature=[log.batch_spec(job, log.scored_features(job)), log.SPLITS_SPEC],
        autograph=False,
    )


class Evaluator:
    """Measures one model, as it is at each call, on any of the job's files.

    Each worker of a `team` scores a shard. Once `interrupted`, it leaves the rest of its rows out.
    """

    def __init__(
        self,
        job: Job,
        model: ClickModel,
        team: Team | None = None,
        interrupted: Callable[[], bool] = lambda: False,
    ) -> None:
        self.job, self._team, self._interrupted = job, team or Team(), interrupted
        self._specs = log.feature_specs(job, log.scored_features(job))
        self._score = batch_scorer(job, model)

    def measure(self, files: list[str], like_training: bool, **options: Any) -> Metrics | None:
        """Metrics of the rows in `files`; None if there are none that count.

        Rows `like_training` count by their weight, and each non-click also for those that the
        log dropped. Other rows count once each.
        """
        data, team = self.job.data, self._team
        specs = self._specs | log.target_specs(data, weighted=like_training)
        if data.user:
            specs.setdefault(data.user, log.KEY)
        shard = (team.rank, team.size)
        batches = log.read(self.job, files, specs, batch_size=BATCH_SIZE, shard=shard, **options)
        parts = [
            _NO_ROWS,
            *map(self._columns, takewhile(lambda _: not self._interrupted(), batches)),
        ]
        labels, scores, weights, users = (
            team.concatenate(np.concatenate(column)) for column in zip(*parts, strict=True)
        )
        if like_training:
            weights = weights / np.where(labels > 0, 1, data.negative_rate)
        if not weights.sum() > 0:
            return None
        known_users = users if data.user else None
        return team.decide(Metrics, lambda: measure(labels, scores, weights, known_users))

    def _columns(self, batch: Mapping[str, Any]) -> list[np.ndarray]:
        """Each row's label, score, weight and user."""
        rows = log.to_rows(self.job, batch)
        scores = self._score({name: batch[name] for name in self._specs}, rows.splits).numpy()
        weights = np.ones_like(scores) if rows.weights is None else rows.weights.numpy()
        users = np.asarray(batch[self.job.data.user] if self.job.data.user else [], np.int64)
        if 0 < len(users) < len(scores):  # it was read once a request
            users = np.repeat(users, np.diff(batch[light.data.REQUEST_SPLITS]))
        return [rows.labels.numpy(), scores, weights, users]
