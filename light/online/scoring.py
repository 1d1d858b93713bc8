"""Scores the rows of new files, and tells a damaged file from a store that fails."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from light.data.faults import plain_message
from light.data.scan import FileColumns, glance
from light.data.stores import File
from light.errors import InputError
from light.job import Job
from light.logs import batching, sources
from light.logs.checks import check_columns
from light.logs.scoring import BATCH_SIZE, Scored, score
from light.online import onednn
from light.train.divergence import HUGE_WEIGHT
from light.train.following import Reading

STORE_ERRORS = (
    tf.errors.UnavailableError,
    tf.errors.NotFoundError,
    tf.errors.PermissionDeniedError,
)
"""How the reader says that it could not get at a file."""


class UnusableError(InputError):
    """Nothing can be learnt from a file as it is."""


class EmptyError(UnusableError):
    """A file has no rows."""


class MismatchError(UnusableError):
    """A file has some of the job's columns, but not all that it needs, or not of their kinds."""


def reading_of(rows: Scored, auc: float | None) -> Reading:
    weights = rows.weights.astype(np.float64)
    count = weights.sum() ** 2 / (weights @ weights)
    return Reading(float(count), float(np.average(rows.labels > 0, weights=weights)), auc)


def score_export(job: Job, export: Any, rows: tf.data.Dataset) -> Scored:
    """The scores of a loaded export, on `batches`."""
    return score(job, export.score_batch, rows, apply=onednn.mapped)


def batches(job: Job, file: str | File, size: int = BATCH_SIZE) -> tf.data.Dataset:
    return batching.read(job, [file], batching.training_specs(job), batch_size=size)


def examine(job: Job, file: File, columns: list[str], scored: Callable[[File], Scored]) -> Scored:
    """The scores of a file that has these `columns` and can be learnt from, or UnusableError."""
    kind = UnusableError
    try:
        seen = FileColumns(file)
        glance([seen], sources.source(job.data, [file]), ())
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
