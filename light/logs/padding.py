"""Takes a log's padding out of its lists, in training and in the export alike."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import tensorflow as tf

from light.job import Job


def without_padding(job: Job, batch: Mapping[str, Any]) -> dict[str, Any]:
    """The batch's padded lists come whole, with -1 for padding, and leave cut to their length."""
    batch = dict(batch)
    for names in job.padded_lists():
        names = [name for name in names if name in batch]
        padded = [name for name in names if job.features[name].padding is not None]
        if not padded:
            continue
        real = reduce(tf.logical_or, (batch[n].values >= 0 for n in padded))
        entries = tf.where(real)[:, 0]
        splits = tf.searchsorted(entries, batch[names[0]].row_splits, out_type=tf.int64)
        if length := job.length(names[0]):
            last = tf.ragged.range(tf.maximum(splits[1:] - length, splits[:-1]), splits[1:])
            entries, splits = tf.gather(entries, last.values), last.row_splits
        for name in names:
            splits = tf.ensure_shape(splits, batch[name].row_splits.shape)
            values = tf.gather(batch[name].values, entries)
            batch[name] = tf.RaggedTensor.from_row_splits(values, splits, validate=False)
    return batch
