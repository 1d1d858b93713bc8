"""Reads a job's log as the batches that its model takes."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import tensorflow as tf

import light.data
from light.data.stores import Files
from light.job import Data, Job
from light.logs.padding import without_padding
from light.logs.sources import file_format

KEY = light.data.Hashed(None)
SPLITS_SPEC = tf.TensorSpec([None], tf.int64)


class Rows(NamedTuple):
    """A batch of whole requests."""

    features: Mapping[str, tf.Tensor | tf.RaggedTensor]
    splits: tf.Tensor | None  # [requests + 1]; None makes each row a request
    labels: tf.Tensor  # float32 [rows]
    weights: tf.Tensor | None = None  # float32 [rows]


def feature_specs(job: Job, keys: Iterable[str]) -> dict[str, Any]:
    """How the reader is to decode these of the model's inputs."""
    specs: dict[str, Any] = {}
    inputs, whole = job.inputs, {name for names in job.padded_lists() for name in names}
    for key in keys:
        feature, name = inputs[key], job.column(key)
        shape = None if name in whole else job.length(name), feature.is_list
        options: dict[str, Any] = {
            "column": name,
            "separator": feature.separator,
            "lenient": key != name,
        }
        if feature.kind == "number":
            specs[key] = light.data.Number(*shape, **options)
        else:
            options |= {"weighted": bool(feature.weighted), "verbatim": bool(feature.verbatim)}
            specs[key] = light.data.Hashed(
                job.buckets(name), *shape, padding=feature.padding, **options
            )
    return specs


def batch_spec(job: Job, names: Iterable[str]) -> dict[str, tf.TypeSpec]:
    """The tensors that the reader makes of these features."""
    specs, inputs = {}, job.inputs
    for name in names:
        feature = inputs[name]
        dtype = tf.float32 if feature.kind == "number" else tf.int64
        ragged = tf.RaggedTensorSpec([None, None], dtype, ragged_rank=1)
        specs[name] = ragged if feature.is_list else tf.TensorSpec([None], dtype)
    return specs


def target_specs(data: Data, weighted: bool = True) -> dict[str, Any]:
    """How the reader is to decode the label and the weight."""
    weight = {data.weight: light.data.Number()} if data.weight and weighted else {}
    return {data.label: light.data.Label(data.non_click or 0), **weight}


def training_specs(job: Job) -> dict[str, Any]:
    """All that a step takes."""
    return feature_specs(job, job.inputs) | target_specs(job.data)


def shuffling(job: Job, turn: int) -> dict[str, int]:
    """The reader's options for an epoch or a file, each of which has an order of its own."""
    return {"shuffle_buffer": job.train.shuffle_buffer, "seed": job.train.seed * 100_003 + turn}


def scored_features(job: Job) -> list[str]:
    """The inputs that the export scores by: all but the bias group."""
    return [name for name, feature in job.inputs.items() if feature.group != "bias"]


def read(job: Job, files: Files, specs: Mapping[str, Any], **options: Any) -> tf.data.Dataset:
    """Batches of whole requests, in which request-side features have one entry a request."""
    features = {name: feature for name, feature in job.inputs.items() if name in specs}
    parallel = [
        [name for name in job.columns(group) if name in specs] for group in ("history", "organic")
    ]
    if job.data.readers:
        options.setdefault("cycle_length", job.data.readers)
    batches = light.data.read(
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
    if not job.padded_lists():
        return batches
    unpadded = tf.autograph.experimental.do_not_convert(lambda batch: without_padding(job, batch))
    return batches.map(unpadded).prefetch(1)


def to_rows(job: Job, batch: Mapping[str, Any]) -> Rows:
    """A batch from `read` as the step takes it. Its labels are None if they were not read."""
    features = {name: batch[name] for name in job.inputs if name in batch}
    weights = batch.get(job.data.weight) if job.data.weight else None
    return Rows(features, batch[light.data.REQUEST_SPLITS], batch.get(job.data.label), weights)
