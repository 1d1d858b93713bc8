"""Scores rows as the export will, and measures the scores."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple, Self

import numpy as np
import tensorflow as tf

from light.data import FILE, REQUEST_SPLITS, ROW
from light.data.stores import File
from light.job import Data, Job
from light.logs import batching
from light.logs.metrics import Metrics, measure
from light.workers import Group

Batch = Mapping[str, Any]
Scorer = Callable[[Batch, tf.Tensor], tf.Tensor]
"""From a batch's scored features and request splits to the click probability of each row."""
Apply = Callable[..., Iterable[Any]]
"""Runs a function on each batch, as `map` does. It may do so in a TensorFlow graph."""
Samples = dict[tuple[Any, ...], list[Batch]]
"""What an evaluator has kept. Those of jobs with the same log and features may share it."""

BATCH_SIZE = 2_048
KEPT_BYTES = 512 << 20
"""A sample that is larger, for its long histories, is read again each time."""
_USER = "light/user"  # the user's own id, since users may share a feature's buckets
_NO_FLOATS, _NO_INTEGERS = np.zeros(0, np.float32), np.zeros(0, np.int64)


def probabilities(job: Job, logits: tf.Tensor) -> tf.Tensor:
    """Click probabilities in real traffic, of which the log kept only some of the non-clicks."""
    return tf.sigmoid(logits + math.log(job.data.negative_rate))


def batch_scorer(job: Job, logits: Callable[[Batch, tf.Tensor], tf.Tensor]) -> Any:
    """From a model's `call`, a `Scorer` as a tf.function. It gives an export's scores."""
    return tf.function(
        lambda features, splits: probabilities(job, logits(features, splits)),
        input_signature=[
            batching.batch_spec(job, batching.scored_features(job)),
            batching.SPLITS_SPEC,
        ],
        autograph=False,
    )


class Scored(NamedTuple):
    """Each is [rows], or empty if the batches did not have it."""

    labels: np.ndarray = _NO_FLOATS
    scores: np.ndarray = _NO_FLOATS
    weights: np.ndarray = _NO_FLOATS
    """Ones, for batches without weights."""
    users: np.ndarray = _NO_INTEGERS
    file_numbers: np.ndarray = _NO_INTEGERS
    row_numbers: np.ndarray = _NO_INTEGERS
    """In the row's file."""
    request_sizes: np.ndarray = _NO_INTEGERS
    """[requests]: the rows of each."""

    @classmethod
    def joined(cls, parts: Iterable[Sequence[Any]]) -> Self:
        return cls(*map(np.concatenate, zip(cls(), *parts, strict=True)))

    def traffic_weights(self, data: Data) -> np.ndarray:
        return self.weights / np.where(self.labels > 0, 1, data.negative_rate)

    def metrics(self, job: Job, like_training: bool = True) -> Metrics:
        """In rows `like_training`, each non-click also counts for those that the log dropped."""
        weights = self.traffic_weights(job.data) if like_training else self.weights
        return measure(self.labels, self.scores, weights, self.users if len(self.users) else None)


def measured_specs(data: Data, weighted: bool) -> dict[str, Any]:
    """What the metrics need of a row, beside its score."""
    specs = batching.target_specs(data, weighted)
    if data.user:
        specs[_USER] = dataclasses.replace(batching.KEY, column=data.user)
    return specs


def score(job: Job, scorer: Scorer, batches: Iterable[Batch], apply: Apply = map) -> Scored:
    """Scores the rows of batches from `batching.read`, in their order."""
    return Scored.joined(score_each(job, scorer, batches, apply))


def score_each(
    job: Job, scorer: Scorer, batches: Iterable[Batch], apply: Apply
) -> Iterator[Scored]:
    features, weight = batching.scored_features(job), job.data.weight

    def columns(batch: Batch) -> tuple[Any, ...]:
        scores = scorer({name: batch[name] for name in features}, batch[REQUEST_SPLITS])
        weights = batch[weight] if weight and weight in batch else tf.ones_like(scores)
        others = (batch.get(name, _NO_INTEGERS) for name in (_USER, FILE, ROW))
        sizes = batch[REQUEST_SPLITS][1:] - batch[REQUEST_SPLITS][:-1]
        return batch.get(job.data.label, _NO_FLOATS), scores, weights, *others, sizes

    # Copied out, since a tensor may keep a larger buffer of the reader's alive.
    return (Scored(*map(np.array, part)) for part in apply(columns, batches))


class Evaluator:
    """Measures a scorer on any of the job's files.

    Each worker of a `group` scores a shard. Once `interrupted`, it leaves the rest of its rows out.
    """

    def __init__(
        self,
        job: Job,
        scorer: Scorer,
        group: Group | None = None,
        interrupted: Callable[[], bool] = lambda: False,
    ) -> None:
        self.job, self._group, self._interrupted = job, group or Group(), interrupted
        self._specs = batching.feature_specs(job, batching.scored_features(job))
        self._scorer = scorer
        self.samples: Samples = {}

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
        if key in self.samples:
            yield from self.samples[key]
            return
        kept, room = [], KEPT_BYTES if share < 1 else -1
        for batch in self._read(files, like_training, share):
            if room >= 0:
                kept.append(batch)
                room -= batch_bytes(batch)
            yield batch
        if room >= 0:
            self.samples[key] = kept

    def keep(self, files: Sequence[File | str], share: float) -> None:
        """Reads a sample of training files now, for `batches`, unless it is too large to keep."""
        size = 0
        for batch in self.batches(files, True, share):
            if (size := size + batch_bytes(batch)) > KEPT_BYTES or self._interrupted():
                return

    def score(self, batches: Iterable[Batch]) -> Scored:
        """The rows of all workers' batches."""
        wanted = takewhile(lambda _: not self._interrupted(), batches)
        return Scored(*map(self._group.concatenate, score(self.job, self._scorer, wanted)))

    def metrics(self, rows: Scored, like_training: bool) -> Metrics | None:
        """None if no row has any weight."""
        if not rows.weights.sum() > 0:
            return None
        return self._group.broadcast(Metrics, lambda: rows.metrics(self.job, like_training))

    def _read(
        self, files: Sequence[File | str], like_training: bool, share: float
    ) -> tf.data.Dataset:
        job, shard = self.job, (self._group.rank, self._group.size)
        specs = self._specs | measured_specs(job.data, weighted=like_training)
        return batching.read(
            job, files, specs, batch_size=BATCH_SIZE, shard=shard, subset=(0, share)
        )


def batch_bytes(batch: Batch) -> int:
    tensors = tf.nest.flatten(batch, expand_composites=True)
    return sum(tensor.shape.num_elements() * tensor.dtype.size for tensor in tensors)
