"""Scores the rows of new files, and tells a damaged file from a store that fails."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import tensorflow as tf

from light.data.faults import plain_message
from light.data.scan import FileColumns, glance
from light.data.stores import File
from light.errors import InputError
from light.job import Job
from light.logs import batching
from light.logs.checks import check_columns
from light.logs.metrics import Metrics, measure
from light.logs.scoring import BATCH_SIZE
from light.online import onednn
from light.train.divergence import HUGE_WEIGHT
from light.train.following import Reading

STORE_ERRORS = (
    tf.errors.UnavailableError,
    tf.errors.NotFoundError,
    tf.errors.PermissionDeniedError,
)
"""How the reader says that it could not get at a file."""
_NO_ROWS = [np.zeros(0, np.float32)] * 3


class UnusableError(InputError):
    """Nothing can be learnt from a file as it is."""


class EmptyError(UnusableError):
    """A file has no rows."""


class MismatchError(UnusableError):
    """A file has some of the job's columns, but not all that it needs, or not of their kinds."""


class Scored(NamedTuple):
    """Each is [rows]."""

    labels: np.ndarray
    scores: np.ndarray
    weights: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence[Sequence[np.ndarray]]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def metrics(self, job: Job) -> Metrics:
        """Each non-click also counts for those that the log dropped."""
        weights = self.weights / np.where(self.labels > 0, 1, job.data.negative_rate)
        return measure(self.labels, self.scores, weights)

    def reading(self, auc: float | None) -> Reading:
        weights = self.weights.astype(np.float64)
        rows = weights.sum() ** 2 / (weights @ weights)
        return Reading(float(rows), float(np.average(self.labels > 0, weights=weights)), auc)


def score(
    job: Job, scorer: Any, file: str | File, check_stop: Callable[[], None] = lambda: None
) -> Scored:
    """All rows in their order. It reads what training will, so it meets any damage first."""
    parts = [_NO_ROWS]
    for batch in batches(job, file):
        check_stop()
        parts.append([column.numpy() for column in _scored(job, scorer, batch)])
    return Scored.joined(parts)


def score_export(job: Job, export: Any, rows: tf.data.Dataset) -> Scored:
    """The same of a loaded export, on `batches`."""
    parts = onednn.mapped(rows, lambda batch: _scored(job, export.score_batch, batch))
    return Scored.joined([_NO_ROWS, *parts])


def batches(job: Job, file: str | File, size: int = BATCH_SIZE) -> tf.data.Dataset:
    return batching.read(job, [file], batching.training_specs(job), batch_size=size)


def _scored(job: Job, scorer: Any, batch: Mapping[str, Any]) -> tuple[tf.Tensor, ...]:
    rows = batching.to_rows(job, batch)
    scores = scorer({name: batch[name] for name in batching.scored_features(job)}, rows.splits)
    return rows.labels, scores, tf.ones_like(scores) if rows.weights is None else rows.weights


def examine(job: Job, file: File, columns: list[str], scored: Callable[[File], Scored]) -> Scored:
    """The scores of a file that has these `columns` and can be learnt from, or UnusableError."""
    kind = UnusableError
    try:
        seen = FileColumns(file)
        glance([seen], batching.source(job.data, [file]), ())
        if not seen.rows:
            kind = EmptyError
            raise InputError("it has no rows")
        if any(seen.has(name) is not None for name in columns):
            kind = MismatchError
        check_columns(job, [file], columns)
        kind = UnusableError
        rows = scored(file)
    except STORE_ERRORS as error:
        raise OSError(plain_message(error)) from error
    except (InputError, tf.errors.DataLossError, tf.errors.InvalidArgumentError) as error:
        raise kind(plain_message(error)) from error
    if len(bad := np.flatnonzero(~((rows.weights >= 0) & (rows.weights < HUGE_WEIGHT)))):
        raise UnusableError(f"the weight in row {bad[0] + 1} is {rows.weights[bad[0]]:g}")
    if not rows.weights.any():
        raise UnusableError("every weight in it is zero")
    return rows
