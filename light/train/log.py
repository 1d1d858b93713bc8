"""Reads a job's log as the batches that its model takes."""

from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa
import tensorflow as tf

import light.data
from light.data.stores import Files
from light.job import Data, Job
from light.train.step import Rows

# More buckets than any log has ids, for the columns that only tell requests or users apart.
KEY = light.data.Hashed(2**62)
SPLITS_SPEC = tf.TensorSpec([None], tf.int64)


def file_format(data: Data) -> Any:
    """The reader's `format` argument."""
    if data.delimiter or data.names:
        return light.data.Csv(delimiter=data.delimiter, names=data.names)
    return data.format


def feature_specs(job: Job, names: Iterable[str]) -> dict[str, Any]:
    """How the reader is to decode these features."""
    specs: dict[str, Any] = {}
    for name in names:
        feature = job.features[name]
        length, ragged = job.length(name), feature.is_list
        if feature.kind == "number":
            specs[name] = light.data.Number(length, ragged)
        else:
            specs[name] = light.data.Hashed(job.buckets(name), length, ragged)
    return specs


def batch_spec(job: Job, names: Iterable[str]) -> dict[str, tf.TypeSpec]:
    """The tensors that the reader makes of these features."""
    specs = {}
    for name in names:
        feature = job.features[name]
        dtype = tf.float32 if feature.kind == "number" else tf.int64
        ragged = tf.RaggedTensorSpec([None, None], dtype, ragged_rank=1)
        specs[name] = ragged if feature.is_list else tf.TensorSpec([None], dtype)
    return specs


def target_specs(data: Data, weighted: bool = True) -> dict[str, Any]:
    """How the reader is to decode the label and the weight."""
    weight = {data.weight: light.data.Number()} if data.weight and weighted else {}
    return {data.label: light.data.Label(), **weight}


def training_specs(job: Job) -> dict[str, Any]:
    """All that a step takes."""
    return feature_specs(job, job.features) | target_specs(job.data)


def shuffling(job: Job, turn: int) -> dict[str, int]:
    """The reader's options for an epoch or a file, each of which has an order of its own."""
    return {"shuffle_buffer": job.train.shuffle_buffer, "seed": job.train.seed * 100_003 + turn}


def scored_features(job: Job) -> list[str]:
    """The features that the export takes: all but the bias group."""
    return [name for name, feature in job.features.items() if feature.group != "bias"]


def read(job: Job, files: Files, specs: Mapping[str, Any], **options: Any) -> tf.data.Dataset:
    """Batches of whole requests, in which request-side features have one entry a request."""
    features = {name: feature for name, feature in job.features.items() if name in specs}
    parallel = [
        [name for name in job.columns(group) if name in specs] for group in ("history", "organic")
    ]
    if job.data.readers:
        options.setdefault("cycle_length", job.data.readers)
    return light.data.read(
        files,
        specs,
        format=file_format(job.data),
        buffers=job.data.buffers,
        on_corrupt=job.data.on_corrupt or "raise",
        group_by=job.data.request,
        shared=[name for name, feature in features.items() if not feature.per_row],
        aligned=[names for names in parallel if len(names) > 1],
        **options,
    )


def sample(job: Job, files: str | list[str], rows: int, names: list[str]) -> pa.Table:
    """Raw values of these columns, with text split wherever the job reads a list."""
    lists = [name for name, feature in job.features.items() if feature.is_list]
    return light.data.sample(files, rows, file_format(job.data), names, lists)


def to_rows(job: Job, batch: Mapping[str, Any]) -> Rows:
    """A batch from `read` as the step takes it. Its labels are None if they were not read."""
    features = {name: batch[name] for name in job.features if name in batch}
    weights = batch.get(job.data.weight) if job.data.weight else None
    return Rows(features, batch[light.data.REQUEST_SPLITS], batch.get(job.data.label), weights)
