"""Scores rows as the export will, and measures the scores."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from light.data.stores import File
from light.job import Job
from light.logs import batching
from light.logs.metrics import Metrics, measure
from light.models import ClickModel
from light.workers import Group

Batch = Mapping[str, Any]

BATCH_SIZE = 2_048
KEPT_BYTES = 512 << 20
"""A sample that is larger, for its long histories, is read again each time."""
_USER = "light/user"  # the user's own id, since users share the buckets of a feature
_NO_ROWS = [np.zeros(0, dtype) for dtype in (np.float32, np.float32, np.float32, np.int64)]


def probabilities(job: Job, logits: tf.Tensor) -> tf.Tensor:
    """Click probabilities in real traffic, of which the log kept only some of the non-clicks."""
    return tf.sigmoid(logits + math.log(job.data.negative_rate))


def batch_scorer(job: Job, model: ClickModel) -> Any:
    """A function from a batch's scored features and request splits to the export's scores."""
    return tf.function(
        lambda features, splits: probabilities(job, model.call(features, splits)),
        input_signature=[
            batching.batch_spec(job, batching.scored_features(job)),
            batching.SPLITS_SPEC,
        ],
        autograph=False,
    )


class Scored(NamedTuple):
    """Each is [rows], but `users` is empty if the job names no user column."""

    labels: np.ndarray
    scores: np.ndarray
    weights: np.ndarray
    users: np.ndarray


class Evaluator:
    """Measures one model, as it is at each call, on any of the job's files.

    Each worker of a `group` scores a shard. Once `interrupted`, it leaves the rest of its rows out.
    """

    def __init__(
        self,
        job: Job,
        model: ClickModel,
        group: Group | None = None,
        interrupted: Callable[[], bool] = lambda: False,
    ) -> None:
        self.job, self._group, self._interrupted = job, group or Group(), interrupted
        self._specs = batching.feature_specs(job, batching.scored_features(job))
        self._score = batch_scorer(job, model)
        self._samples: dict[tuple[Any, ...], list[Batch]] = {}

    def measure(
        self, files: Sequence[File | str], like_training: bool, share: float = 1.0
    ) -> Metrics | None:
        """Metrics of the rows that `batches` gives; None if there are none that count."""
        return self.metrics(self.score(self.batches(files, like_training, share)), like_training)

    def batches(
        self, files: Sequence[File | str], like_training: bool, share: float = 1.0
    ) -> Iterator[Batch]:
        """This worker's part of a `share` of the requests, which are chosen by their hash.

        Picking them out takes a pass over all the files, so they are kept for the next call.
        """
        key = (like_training, share, *files)
        if key in self._samples:
            yield from self._samples[key]
            return
        kept, room = [], KEPT_BYTES if share < 1 else -1
        for batch in self._read(files, like_training, share):
            if room >= 0:
                kept.append(batch)
                room -= _bytes(batch)
            yield batch
        if room >= 0:
            self._samples[key] = kept

    def keep(self, files: Sequence[File | str], share: float) -> None:
        """Reads a sample of training files now, for `batches`, unless it is too large to keep."""
        size = 0
        for batch in self.batches(files, True, share):
            if (size := size + _bytes(batch)) > KEPT_BYTES or self._interrupted():
                return

    def score(self, batches: Iterable[Batch]) -> Scored:
        """The rows of all workers' batches."""
        wanted = takewhile(lambda _: not self._interrupted(), batches)
        columns = zip(_NO_ROWS, *map(self._columns, wanted), strict=True)
        return Scored(*(self._group.concatenate(np.concatenate(column)) for column in columns))

    def metrics(self, rows: Scored, like_training: bool) -> Metrics | None:
        """In rows `like_training`, each non-click also counts for those that the log dropped."""
        data, weights = self.job.data, rows.weights
        if like_training:
            weights = weights / np.where(rows.labels > 0, 1, data.negative_rate)
        if not weights.sum() > 0:
            return None
        users = rows.users if data.user else None
        return self._group.broadcast(
            Metrics, lambda: measure(rows.labels, rows.scores, weights, users)
        )

    def _read(
        self, files: Sequence[File | str], like_training: bool, share: float
    ) -> tf.data.Dataset:
        job, shard = self.job, (self._group.rank, self._group.size)
        specs = self._specs | batching.target_specs(job.data, weighted=like_training)
        if job.data.user:
            specs[_USER] = dataclasses.replace(batching.KEY, column=job.data.user)
        return batching.read(
            job, files, specs, batch_size=BATCH_SIZE, shard=shard, subset=(0, share)
        )

    def _columns(self, batch: Batch) -> Scored:
        rows = batching.to_rows(self.job, batch)
        scores = self._score({name: batch[name] for name in self._specs}, rows.splits).numpy()
        weights = np.ones_like(scores) if rows.weights is None else rows.weights.numpy()
        users = np.asarray(batch.get(_USER, []), np.int64)
        return Scored(rows.labels.numpy(), scores, weights, users)


def _bytes(batch: Batch) -> int:
    tensors = tf.nest.flatten(batch, expand_composites=True)
    return sum(tensor.shape.num_elements() * tensor.dtype.size for tensor in tensors)
